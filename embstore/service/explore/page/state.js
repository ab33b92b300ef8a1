// The one state of the page, which lives in its address.

/** @type {Omit<State, keyof View>} */
const OWN = { mode: "map", token: null, page: 0, zoom: [1, 0, 0], neighbours: false, others: false, slow: false, classes: [] };
/** These are always written, so that an address means the same under other options. */
const PINNED = ["model", "layer", "window", "colour"];
const TEXT = ["model", "window", "colour", "separate", "search", "sort", "mode", "token"];

export const state = /** @type {State} */ ({});
/** @type {(() => void)[]} */
const watchers = [];
/** @type {Record<string, unknown>} */
let defaults = {};
let writing = 0;

/** @param {Partial<State>} start */
export function begin(start) {
  defaults = { ...OWN, ...start };
  addEventListener("hashchange", read);
  read();
}

function read() {
  /** @type {Record<string, unknown>} */
  const found = { ...defaults };
  for (const [key, written] of new URLSearchParams(location.hash.slice(1))) {
    try {
      const value = TEXT.includes(key) ? written : JSON.parse(written), usual = defaults[key];
      const fits = usual === null || key === "layer" || value.constructor === usual?.constructor;
      if (fits) found[key] = value;
    } catch {
      // A damaged part of an address leaves the rest of the view.
    }
  }
  set(found);
}

function write() {
  const changed = Object.entries(state).filter(
    ([key, value]) => PINNED.includes(key) || JSON.stringify(value) !== JSON.stringify(defaults[key]),
  );
  const pairs = changed.map(([key, value]) => [key, TEXT.includes(key) ? value : JSON.stringify(value)]);
  history.replaceState(null, "", `#${new URLSearchParams(pairs)}`);
}

/** @param {Partial<State>} changes */
export function set(changes) {
  Object.assign(state, changes);
  clearTimeout(writing);
  // Browsers refuse an address for each step of a drag.
  if (Object.keys(changes).join() === "zoom") writing = setTimeout(write, 150);
  else write();
  for (const watcher of watchers) watcher();
}

/**
 * Call `react` whenever what `pick` gives has changed. It can ask whether it is still the latest.
 * @template T @param {() => T} pick @param {(picked: T, isLatest: () => boolean) => unknown} react
 */
export function watch(pick, react) {
  let seen = "", turn = 0;
  const check = () => {
    const picked = pick(), now = JSON.stringify([picked]);
    if (now === seen) return;
    seen = now;
    const own = ++turn;
    react(picked, () => own === turn);
  };
  watchers.push(check);
  check();
}

/** @returns {Plane} */
export function plane() {
  const { model, layer, window, centred, separate } = state;
  return { model, layer, window, centred, separate };
}

/** @returns {View} */
export function view() {
  const { colour, filters, search, lasso, sort, descending, probe } = state;
  return { ...plane(), colour, filters, search, lasso, sort, descending, probe };
}
