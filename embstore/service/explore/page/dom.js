// Elements are made from text, never from markup, so a label stays a label.

/** @param {string} id */
export const $ = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** An input, a select or a button. @param {string} id */
export const field = (id) => /** @type {HTMLInputElement} */ ($(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** @template {HTMLElement} T @param {T} element @param {Partial<CSSStyleDeclaration>} style */
export function styled(element, style) {
  Object.assign(element.style, style);
  return element;
}

/** Replace an element's children. The keyboard keeps its place among their buttons.
 * @param {HTMLElement} parent @param {(Node | string)[]} children */
export function fill(parent, children) {
  const place = [...parent.querySelectorAll("button")].findIndex((each) => each.matches(":focus"));
  parent.replaceChildren(...children);
  parent.querySelectorAll("button")[place]?.focus();
}

/** @param {[string, string][]} pairs */
export const terms = (pairs) => pairs.flatMap(([term, text]) => [make("dt", {}, term), make("dd", {}, text)]);

/** A cleared canvas that is drawn on in CSS pixels. @param {string} id */
export function surface(id) {
  const canvas = /** @type {HTMLCanvasElement} */ ($(id));
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = Math.max(1, width * devicePixelRatio);
  canvas.height = Math.max(1, height * devicePixelRatio);
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  return { pen, width, height };
}

/** What a panel says while it is empty, loading or failed. @param {string} id @param {unknown} news */
export function say(id, news) {
  $(id).textContent = news instanceof Error ? news.message : String(news);
  $(id).classList.toggle("failed", news instanceof Error);
}

/** A message that stays until the next key or click. @param {unknown} error */
export function warn(error) {
  say("alert", error);
  $("alert").hidden = false;
}

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
/** @param {Cell | undefined} cell */
export const text = (cell) => String(typeof cell === "number" && cell % 1 ? rounded(cell) : (cell ?? ""));
/** @param {number} value */
const rounded = (value) => (Math.abs(value) < 0.01 ? value.toPrecision(2) : value.toFixed(3));
/** @param {number} share */
export const percent = (share) => `${100 * share}%`;
