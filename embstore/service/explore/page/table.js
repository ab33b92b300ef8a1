// The tokens that are shown or selected, a page at a time.

import { $, counted, field, fill, make, text, warn } from "./dom.js";
import { onKey } from "./keys.js";
import { ask, request } from "./server.js";
import { set, state, view, watch } from "./state.js";
import { choose } from "./token.js";

const [head, body] = /** @type {HTMLElement[]} */ ([...$("rows").querySelectorAll("thead, tbody")]);
/** @type {string[]} */
let tokens = [];
/** Which row to choose on the page that a step has turned to. @type {number | null} */
let landing = null;

export function startTable() {
  const question = () => state.mode === "map" && { view: view(), page: state.page };
  watch(question, async (asked, isLatest) => {
    if (!asked) return;
    const rows = await ask("rows", asked).catch(() => null); // The map shows the same message.
    if (isLatest()) show(rows ?? { columns: [], rows: [], page: 0, first: 0, total: 0 });
  });
  watch(() => state.token, highlight);
  $("earlier").onclick = () => set({ page: state.page - 1 });
  $("later").onclick = () => set({ page: state.page + 1 });
  $("unselect").onclick = () => set({ lasso: null, page: 0 });
  $("download").onclick = () => download().catch(warn);
  onKey("map", ["j", "k"], "The next token of the table, or the one before", (key) => step(key === "j" ? 1 : -1));
}

/** @param {Rows} page */
function show({ columns, rows, first, total }) {
  const kinds = columns.map((_, i) => (rows.some((row) => typeof row[i] === "number") ? "number" : ""));
  const isFractional = columns.map((_, i) => rows.some((row) => kinds[i] && Number(row[i]) % 1));
  const headers = columns.map((sort, i) => {
    const isSorted = sort === state.sort, order = state.descending ? "descending" : "ascending";
    // Up, down, and as it was.
    const next = isSorted && state.descending ? { sort: null, descending: false } : { sort, descending: isSorted };
    const button = make("button", { onclick: () => set({ ...next, page: 0 }) }, sort);
    return make("th", { className: kinds[i], ariaSort: isSorted ? order : null }, button);
  });
  tokens = rows.map((row) => String(row[columns.indexOf("token")]));
  fill(head, [make("tr", {}, ...headers)]);
  fill(body, rows.map((row, number) => {
    const cells = row.map((cell, i) => make("td", { className: kinds[i] }, isFractional[i] && cell === Math.round(Number(cell)) ? cell.toFixed(3) : text(cell)));
    return make("tr", { onclick: () => choose(tokens[number]) }, ...cells);
  }));
  $("count").textContent = counted(total, "token") + (state.lasso ? " selected" : "");
  $("range").textContent = total > rows.length ? `${first + 1}–${first + rows.length}` : "";
  $("unselect").hidden = !state.lasso;
  field("earlier").disabled = !first;
  field("later").disabled = first + rows.length >= total;
  field("download").disabled = !total;
  $("rows").scrollTop = 0;
  if (landing !== null && tokens.length) choose(tokens.at(landing) ?? tokens[0]);
  landing = null;
  highlight();
}

function highlight() {
  [...body.children].forEach((row, number) => {
    row.ariaCurrent = String(tokens[number] === state.token);
    if (tokens[number] === state.token) row.scrollIntoView({ block: "nearest" });
  });
}

/** @param {number} by */
function step(by) {
  const place = tokens.indexOf(state.token ?? ""), next = tokens[place < 0 ? 0 : place + by];
  if (next !== undefined) return choose(next);
  if (field(by > 0 ? "later" : "earlier").disabled) return;
  landing = by > 0 ? 0 : -1;
  set({ page: state.page + by });
}

async function download() {
  const href = URL.createObjectURL(await (await request("sheet", { view: view() })).blob());
  make("a", { href, download: "tokens.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
