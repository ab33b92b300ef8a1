// The map: what it loads, and what a pointer and the keys do to it.

import { palette } from "./colours.js";
import { showLegend } from "./controls.js";
import { $, counted, say, styled, text, warn } from "./dom.js";
import { onKey } from "./keys.js";
import { camera, drawOverlay, drawPoints, frameOf, rowAt, scene } from "./scatter.js";
import { ask, bytes, remembering } from "./server.js";
import { plane, set, state, view, watch } from "./state.js";
import { choose } from "./token.js";

const GLIDE_MS = 180, MOST_CORNERS = 60;

const load = remembering(40, async (/** @type {Plane} */ plane) => {
  const { points, caption } = await ask("map", { plane });
  return { points: new Float32Array(bytes(points).buffer), caption };
});
let frame = 0, isLassoing = false;
let target = scene.points;

/** @param {Overview} overview */
export function startMap(overview) {
  const drawn = () => state.mode === "map" && { ...view(), sort: null, descending: false };
  watch(drawn, async (view, isLatest) => {
    if (!view) return;
    $("map").ariaBusy = "true";
    const slow = setTimeout(() => isLatest() && say("map-state", `Reading layer ${view.layer}…`), 200);
    try {
      const here = plane(), [map, marks] = await Promise.all([load(here), ask("marks", { view })]);
      if (!isLatest()) return;
      show(map.points, marks);
      $("caption").textContent = `${map.caption} · ${counted(marks.shown, "point")}`;
      say("map-state", marks.shown ? "" : "No token passes the filters.");
      const { layers } = overview.models[here.model], place = layers.indexOf(here.layer);
      for (const layer of [layers[place + 1], layers[place - 1]]) {
        if (layer !== undefined) load({ ...here, layer });
      }
    } catch (error) {
      if (!isLatest()) return;
      say("map-state", error);
      $("caption").textContent = "";
    } finally {
      clearTimeout(slow);
      if (isLatest()) $("map").ariaBusy = "false";
    }
  });
  watch(() => state.zoom, redraw);
  new ResizeObserver(redraw).observe($("map"));
  followPointer(overview);
  followKeys();
}

/** @param {Float32Array<ArrayBuffer>} points @param {Marks} marks */
function show(points, marks) {
  const isDrawnHere = JSON.stringify(state.lasso?.plane) === JSON.stringify(plane());
  Object.assign(scene, {
    shades: bytes(marks.shades),
    selected: marks.selected ? bytes(marks.selected) : null,
    colours: palette(marks, state.colour),
    names: state.colour === "probe outcome" ? [] : marks.legend.map((each) => each.value),
    shown: marks.shown,
    outline: (isDrawnHere && state.lasso?.corners) || [],
  });
  showLegend(marks, scene.colours);
  if (points === target) return drawPoints();
  target = points;
  const from = scene.points, before = scene.frame, after = frameOf(points), began = performance.now();
  const isStill = !from.length || matchMedia("(prefers-reduced-motion)").matches;
  const glide = () => {
    if (target !== points) return;
    const left = isStill ? 0 : Math.max(0, 1 - (performance.now() - began + 16) / GLIDE_MS) ** 2;
    scene.points = left ? points.map((value, i) => value + left * (from[i] - value || 0)) : points;
    scene.frame = after.map((value, i) => value + left * (before[i] - value));
    drawPoints();
    if (left) requestAnimationFrame(glide);
  };
  glide();
}

function redraw() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(drawPoints);
}

/** @param {number} value */
const short = (value) => Number(value.toFixed(4));

/** Magnify about a pixel, and move by some. @param {number} factor */
function move(factor, [dx, dy] = [0, 0], about = [camera().width / 2, camera().height / 2]) {
  const { scale, width, height } = camera(), [zoom, x, y] = state.zoom;
  const next = Math.min(500, Math.max(0.5, zoom * factor)), pull = 1 - zoom / next;
  const right = (about[0] - width / 2) * pull - dx, down = (about[1] - height / 2) * pull - dy;
  set({ zoom: [short(next), short(x + right / scale), short(y - down / scale)] });
}

/** @param {Pair[]} outline */
function select(outline) {
  const kept = outline.filter((_, i) => i % Math.ceil(outline.length / MOST_CORNERS) === 0);
  const corners = kept.map(([x, y]) => /** @type {Pair} */ ([short(x), short(y)]));
  set({ lasso: corners.length > 2 ? { plane: plane(), corners } : null, page: 0 });
}

function useLasso(on = !isLassoing) {
  $("lasso").ariaPressed = String((isLassoing = on));
  $("points").classList.toggle("selecting", on);
}

/** @param {Overview} overview */
function followPointer(overview) {
  const canvas = $("points");
  /** @type {{ last: Pair, travelled: number, selects: boolean } | null} */
  let drag = null;
  let resting = 0;
  const leave = () => {
    clearTimeout(resting);
    resting = 0;
    $("tip").hidden = true;
  };
  /** @param {number} x @param {number} y */
  const name = async (x, y) => {
    const own = resting, row = rowAt(x, y);
    const token = row < 0 ? null : await ask("token_at", { row }).catch(() => null);
    if (!token || own !== resting) return;
    const labels = new Set([token.word, token[overview.label], token.speaker].map(text).filter(Boolean));
    Object.assign($("tip"), { hidden: false, textContent: [...labels].join(" · ") });
    const left = Math.min(x + 10, camera().width - $("tip").offsetWidth);
    styled($("tip"), { left: `${left}px`, top: `${Math.max(0, y - 28)}px` });
  };
  canvas.onpointerleave = leave;
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    drag = { last: [event.offsetX, event.offsetY], travelled: 0, selects: isLassoing || event.shiftKey };
    if (drag.selects) scene.outline = [camera().toMap(...drag.last)];
  };
  canvas.onpointermove = ({ offsetX: x, offsetY: y }) => {
    leave();
    if (!drag) return void (resting = setTimeout(name, 80, x, y));
    const step = [x - drag.last[0], y - drag.last[1]];
    Object.assign(drag, { last: [x, y], travelled: drag.travelled + Math.hypot(...step) });
    if (!drag.selects) return move(1, [step[0], step[1]]);
    scene.outline = [...scene.outline, camera().toMap(x, y)];
    drawOverlay();
  };
  canvas.onpointerup = ({ offsetX: x, offsetY: y }) => {
    leave();
    const ended = drag, row = rowAt(x, y);
    drag = null;
    if (ended && ended.travelled < 4 && row >= 0) {
      ask("token_at", { row }).then(({ token }) => choose(token), warn);
    } else if (ended?.selects) {
      select(scene.outline);
      useLasso(false);
    }
  };
  canvas.onwheel = (event) => {
    event.preventDefault();
    move(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), [0, 0], [event.offsetX, event.offsetY]);
  };
}

function followKeys() {
  const fit = () => set({ zoom: [1, 0, 0] });
  $("fit").onclick = fit;
  $("lasso").onclick = () => useLasso();
  $("points").onkeydown = (event) => {
    const step = { ArrowLeft: [40, 0], ArrowRight: [-40, 0], ArrowUp: [0, 40], ArrowDown: [0, -40] }[event.key];
    if (step) move(1, [step[0], step[1]]);
  };
  onKey("map", ["+", "-", "="], "Zoom. Arrows move the map once it has the focus", (key) => move(key === "-" ? 1 / 1.5 : 1.5));
  onKey("map", ["0"], "Show the whole map", fit);
  onKey("map", ["l"], "Lasso with the next drag, as Shift does", () => useLasso());
  onKey("map", ["a"], "Select all in sight", () => {
    const { toMap, width, height } = camera();
    select([toMap(0, 0), toMap(width, 0), toMap(width, height), toMap(0, height)]);
  });
  onKey("map", ["Escape"], "Clear the selection", () => select([]));
}
