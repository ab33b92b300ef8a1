// Coding by ear. The next token plays at once, and "Saved" waits for the disk.

import { $, field, fill, make, say, warn } from "./dom.js";
import { onKey } from "./keys.js";
import { showLast, showProgress } from "./progress.js";
import { ask, remembering } from "./server.js";
import { load } from "./sound.js";
import { plane, set, state, watch } from "./state.js";
import { replay, showToken, usual } from "./token.js";

const POLL_MS = 1500, DIGITS = [..."123456789"];

/** @typedef {{ token: string, picked: boolean }} Turn A token, and whether the person chose it. */

const pictures = remembering(8, (/** @type {string} */ token) => ask("token", { token, plane: plane(), blind: true }));
/** The token on show, which a key would code. @type {Turn | null} */
let current = null;
/** One that comes before the queue. @type {Turn | null} */
let wanted = null;
/** @type {string[]} */
let queue = [];
/** @type {(Turn & { answer: number })[]} */
const answered = [];
/** Tokens whose answers are on their way. @type {Set<string>} */
const unsaved = new Set();
/** The server is asked one thing at a time, so that answers keep their order. */
let line = Promise.resolve();
let turn = 0, isLoading = false;

/** @param {() => Promise<void>} step */
const inTurn = (step) => (line = line.then(step).catch(warn));

/** @param {Progress} progress */
function take(progress) {
  queue = progress.next;
  showProgress(progress);
  const known = new Set(state.classes.map((each) => each.toLowerCase()));
  // New classes go last, so that no key changes its meaning.
  set({ classes: [...state.classes, ...progress.classes.filter((each) => !known.has(each.toLowerCase()))] });
  if (!current && !isLoading) advance();
  for (const token of queue) pictures(token).then(({ silence }) => void (silence || load(token, usual)), () => {});
}

async function advance() {
  if (state.mode !== "code") return;
  const own = ++turn, token = queue.find((each) => !unsaved.has(each));
  const next = wanted ?? (token ? { token, picked: false } : null);
  current = wanted = null;
  isLoading = !!next;
  if (!next) return showToken(undefined, unsaved.size ? "Saving…" : "Every token has been coded or skipped.");
  const picture = await pictures(next.token).catch((/** @type {Error} */ error) => error);
  if (own !== turn || state.mode !== "code") return;
  [current, isLoading] = [next, false];
  if (picture instanceof Error) return showToken(undefined, new Error(`${picture.message}\nX skips it.`));
  showToken(picture);
  replay();
}

/** @param {string} code A class, "unsure", or "" to skip. */
function answer(code) {
  const given = current;
  if (!given) return;
  const word = $("token-word").textContent ?? "";
  if (given.picked && !code) return void advance();
  unsaved.add(given.token);
  say("saved", "Saving…");
  advance();
  inTurn(async () => {
    try {
      const told = await ask("answer", { ...given, code }, "POST");
      unsaved.delete(given.token);
      answered.push({ ...given, answer: told.answer });
      if (!unsaved.size) say("saved", "Saved");
      showLast(word, code, told);
      take(told);
    } catch (error) {
      unsaved.delete(given.token);
      say("saved", new Error("Not saved"));
      warn(`“${word}” was not saved. ${/** @type {Error} */ (error).message}`);
    }
  });
}

function undo() {
  inTurn(async () => {
    const last = answered.pop();
    if (!last) throw new Error("This tab has no answer to undo. To change a code, choose its token on the map.");
    take(await ask("undo", { answer: last.answer }, "POST"));
    say("saved", "Undone");
    showLast();
    wanted = { token: last.token, picked: last.picked };
    advance();
  });
}

/** @param {string} label */
export function startCoding(label) {
  const refresh = () => inTurn(async () => take(await ask("progress")));
  const pick = () => {
    wanted = state.token ? { token: state.token, picked: true } : null;
    set({ mode: "code" });
  };
  $("modes").hidden = $("pick").hidden = false;
  $("mode-code").textContent = `Code ${label}`;
  $("variable").textContent = label;
  $("mode-map").onclick = () => set({ mode: "map" });
  $("mode-code").onclick = () => set({ mode: "code" });
  watch(() => state.mode, (mode) => {
    for (const each of ["map", "code"]) $(`mode-${each}`).ariaPressed = String(each === mode);
    [current, isLoading] = [null, false];
    if (mode !== "code") return;
    showToken(undefined, "Choosing a token…");
    refresh();
  });
  watch(() => state.classes, (classes) => {
    const buttons = classes.map((name, i) =>
      make("button", { onclick: () => answer(name) }, i < DIGITS.length ? make("kbd", {}, DIGITS[i]) : "", name),
    );
    fill($("classes"), classes.length ? buttons : [`Name the classes of “${label}” below. Each gets a key.`]);
  });
  const poll = async () => {
    if (!document.hidden) await refresh();
    setTimeout(poll, POLL_MS);
  };
  setTimeout(poll, POLL_MS);
  showLast();
  addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());
  $("new-class").onchange = () => {
    const name = field("new-class").value.trim();
    if (name && !state.classes.includes(name)) set({ classes: [...state.classes, name] });
    field("new-class").value = "";
    $("new-class").blur();
  };
  const actions = { pick, undo, replay: () => replay(), unsure: () => answer("unsure"), skip: () => answer("") };
  for (const [id, act] of Object.entries(actions)) $(id).onclick = act;
  onKey("code", DIGITS, "Give that class, and hear the next token", (key) => {
    const name = state.classes[DIGITS.indexOf(key)];
    if (name) answer(name);
  });
  onKey("code", ["u"], "Unsure", actions.unsure);
  onKey("code", ["x"], "Skip", actions.skip);
  onKey("code", ["z"], "Undo the last answer", undo);
  onKey("map", ["c"], "Code the chosen token", pick);
  onKey("both", ["m"], "Between the map and coding", () => set({ mode: state.mode === "map" ? "code" : "map" }));
}
