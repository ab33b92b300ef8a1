// The panel of one token: its picture, sound, columns and neighbours.

import { $, field, fill, make, say, terms, text } from "./dom.js";
import { onKey } from "./keys.js";
import { drawPicture } from "./picture.js";
import { drawOverlay, scene } from "./scatter.js";
import { ask } from "./server.js";
import { play, stop } from "./sound.js";
import { plane, set, state, watch } from "./state.js";

const PLAYED = /** @type {const} */ ({ t: "token", w: "word", e: "utterance" });

/** @type {Token | undefined} */
let shown;
/** What is played unasked: the word with a little on each side, as pictured. @type {Extent} */
export const usual = "context";
let playsOnArrival = false;

/** @param {string} token */
export function choose(token) {
  if (token === shown?.token) return replay();
  playsOnArrival = true;
  set({ token });
}

export function replay(extent = usual) {
  if (shown && !shown.silence) play(shown.token, extent, shown);
}

/** @param {Token | undefined} token @param {unknown} [instead] */
export function showToken(token, instead = "") {
  if (token?.token !== shown?.token) stop();
  shown = token;
  say("token-state", instead);
  $("token").hidden = !token;
  $("token").dataset.token = token?.token ?? "";
  if (!token) return;
  $("token-word").textContent = token.word ?? token.token;
  $("token-place").textContent = `Speaker ${token.speaker} · ${token.recording}`;
  const facts = Object.entries(token.columns).filter(([name, cell]) => cell !== null && !/_(start|end)$/.test(name));
  fill($("facts"), terms(facts.map(([name, cell]) => [name, text(cell)])));
  for (const button of $("player").querySelectorAll("button")) button.disabled = !!token.silence;
  drawPicture(token);
}

/** @param {Overview} overview */
export function startToken(overview) {
  watch(() => state.mode === "map" && { token: state.token, plane: plane() }, async (asked, isLatest) => {
    if (!asked) return;
    if (!asked.token) showToken(undefined, "Choose a point or a row to see and hear it.\nJ steps through the table.");
    try {
      const token = asked.token ? await ask("token", asked) : undefined;
      if (!isLatest()) return;
      scene.chosen = token?.row ?? -1;
      drawOverlay();
      if (token) showToken(token);
      if (playsOnArrival) replay();
      playsOnArrival = false;
    } catch (error) {
      if (isLatest()) showToken(undefined, error);
    }
  });
  new ResizeObserver(() => shown && drawPicture(shown)).observe($("token-panel"));
  for (const [key, extent] of Object.entries(PLAYED)) {
    $(`play-${extent}`).onclick = () => replay(extent);
    onKey("both", [key], `Play the ${extent}`, () => replay(extent));
  }
  onKey("both", [" "], "Play what is pictured", () => replay());
  $("picture").onclick = () => replay();
  const slow = () => (set({ slow: !state.slow }), replay());
  $("slow").onclick = slow;
  onKey("both", ["s"], "Half speed, at the same pitch", slow);
  watch(() => state.slow, (on) => ($("slow").ariaPressed = String(on)));
  startNeighbours(overview);
}

/** @param {Overview} overview */
function startNeighbours({ label }) {
  const toggle = () => set({ neighbours: !state.neighbours });
  $("similar").onclick = toggle;
  $("others").onchange = () => set({ others: field("others").checked, neighbours: true });
  onKey("map", ["n"], "Nearest neighbours", toggle);
  const question = () => ({ on: state.neighbours && state.mode === "map", token: state.token, plane: plane(), other_speakers: state.others });
  watch(question, async ({ on, ...asked }, isLatest) => {
    $("similar").ariaPressed = String(on);
    field("others").checked = state.others;
    /** @param {string} news */
    const note = (news) => fill($("neighbours"), news ? [make("li", { className: "note" }, news)] : []);
    note(on ? "Searching…" : "");
    scene.near = [];
    drawOverlay();
    if (!on || !asked.token) return;
    const found = await ask("neighbours", asked).catch((/** @type {Error} */ error) => error);
    if (!isLatest()) return;
    if (found instanceof Error) return note(found.message);
    if (!found.length) return note("No other token has a vector to compare.");
    scene.near = found.map((each) => each.row);
    drawOverlay();
    const names = ["word", ["word", "speaker"].includes(label) ? "" : label, "speaker", "distance"];
    /** @param {Cell[]} cells */
    const spans = (cells) => cells.map((cell) => make("span", {}, text(cell)));
    const rows = found.map((each) => {
      const cells = [each.word ?? each.token, each[names[1]], each.speaker, each.distance.toFixed(3)];
      const hear = { ariaLabel: `Play ${each.token}`, disabled: !!shown?.silence, onclick: () => play(each.token, usual) };
      const open = { title: each.token, onclick: () => choose(each.token) };
      return make("li", {}, make("button", hear, "▶"), make("button", open, ...spans(cells)));
    });
    fill($("neighbours"), [make("li", {}, make("p", {}, ...spans(names))), ...rows]);
  });
}
