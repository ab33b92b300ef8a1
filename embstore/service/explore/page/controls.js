// The choice of vectors, filters and colours.

import { SHADES, css } from "./colours.js";
import { $, field, fill, make, styled, text } from "./dom.js";
import { onKey } from "./keys.js";
import { ask } from "./server.js";
import { set, state, view, watch } from "./state.js";

/** @param {string} id @param {string[]} values @param {string[]} [names] */
function offer(id, values, names = values) {
  $(id).replaceChildren(...values.map((value, i) => make("option", { value }, names[i])));
}

/** @param {Overview} overview */
export function startControls(overview) {
  const { models, parts, columns, classes, probes } = overview;
  offer("model", Object.keys(models));
  offer("parts", parts);
  offer("separate", ["", ...classes], ["Principal", ...classes.map((each) => `Discriminant: ${each}`)]);
  offer("probe", probes.map((_, i) => String(i)), probes.map((each) => each.name));
  for (const id of ["colour", "filter-column"]) offer(id, columns);
  field("filter-column").value = overview.label;
  $("results").hidden = !probes.length;

  watch(view, () => {
    for (const id of /** @type {const} */ (["model", "window", "separate", "colour", "search", "probe"])) {
      if (!$(id).matches("input:focus")) field(id).value = String(state[id] ?? "");
    }
    field("centred").checked = state.centred;
  });
  /** @param {string} id @param {(value: string) => Partial<State>} changes */
  const on = (id, changes) => ($(id).onchange = () => set(changes(field(id).value)));
  on("model", (model) => {
    const { layers, first } = models[model];
    return { model, layer: layers.includes(state.layer) ? state.layer : first };
  });
  on("window", (window) => ({ window: window.trim() || overview.start.window }));
  on("separate", (column) => (column ? { separate: column, colour: column } : { separate: null }));
  on("centred", () => ({ centred: field("centred").checked }));
  on("colour", (colour) => ({ colour }));
  on("probe", (number) => {
    const { model, layer, window, colour, probe } = probes[Number(number)].start;
    return { model, layer, window, colour, probe, page: 0 };
  });
  $("search").oninput = () => set({ search: field("search").value, page: 0 });
  onKey("map", ["/"], "Search words. Escape leaves a field", () => field("search").select());
  startLayers(overview);
  startFilters();
}

/** @param {Overview} overview */
function startLayers({ models }) {
  const layers = () => models[state.model]?.layers ?? [];
  watch(() => [state.model, state.layer], () => {
    const button = (/** @type {Layer} */ layer) =>
      make("button", { ariaPressed: String(layer === state.layer), onclick: () => set({ layer }) }, String(layer));
    fill($("layers"), layers().map(button));
  });
  onKey("map", ["[", "]"], "The layer before, or after", (key) => {
    set({ layer: layers()[layers().indexOf(state.layer) + (key === "[" ? -1 : 1)] ?? state.layer });
  });
}

/** @param {string} column @param {string} value */
function toggle(column, value) {
  const { [column]: kept = [], ...others } = state.filters;
  const values = kept.includes(value) ? kept.filter((each) => each !== value) : [...kept, value];
  set({ filters: values.length ? { ...others, [column]: values } : others, page: 0 });
}

function startFilters() {
  const column = field("filter-column"), value = field("filter-value");
  value.onfocus = async () => offer("values", await ask("values", { view: view(), column: column.value }).catch(() => []));
  value.onchange = () => {
    if (value.value.trim()) toggle(column.value, value.value.trim());
    value.value = "";
  };
  watch(() => state.filters, (filters) => {
    const chips = Object.entries(filters).flatMap(([column, values]) =>
      [values].flat().map((value) =>
        make("button", { title: "Remove this filter", onclick: () => toggle(column, value) }, `${column}: ${value} ×`),
      ),
    );
    fill($("chips"), chips);
  });
}

/** @param {Marks} marks @param {number[][]} colours */
export function showLegend({ scale, legend, probe }, colours) {
  $("probe-caption").textContent = probe;
  if (scale) {
    const background = `linear-gradient(to right, ${colours.slice(0, SHADES).map(css).join()})`;
    const ends = make("p", { className: "note" }, ...scale.map((end) => make("small", {}, text(end))));
    return fill($("legend"), [styled(make("div", { className: "scale" }), { background }), ends]);
  }
  const column = state.colour;
  const entries = legend.map(({ value, count }, shade) =>
    make(
      "button",
      { ariaPressed: String(!!state.filters[column]?.includes(value)), onclick: () => toggle(column, value) },
      styled(make("i"), { background: css(colours[shade]) }),
      make("span", {}, value),
      make("small", {}, count.toLocaleString("en")),
    ),
  );
  fill($("legend"), entries);
}
