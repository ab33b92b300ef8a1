// Points on a canvas. They are blended straight into its pixels, which keeps 100,000 smooth.

import { FAINT, GREY, HIDDEN, MISSING, css } from "./colours.js";
import { $, surface } from "./dom.js";
import { state } from "./state.js";

const MARGIN = 16, NAMED = 45;

export const scene = {
  /** x and y of each token. */
  points: new Float32Array(),
  /** The centre, width and height of what Fit shows. */
  frame: [0, 0, 1, 1],
  shades: new Uint8Array(),
  selected: /** @type {Uint8Array | null} */ (null),
  colours: /** @type {number[][]} */ ([]),
  names: /** @type {string[]} */ ([]),
  shown: 0,
  /** The chosen token's row, and those of its neighbours. */
  chosen: -1,
  near: /** @type {number[]} */ ([]),
  outline: /** @type {Pair[]} */ ([]),
};

/** Between the map's units and CSS pixels. */
export function camera() {
  const { clientWidth: width, clientHeight: height } = $("map"), [x, y, across, up] = scene.frame;
  const scale = state.zoom[0] * Math.min((width - 2 * MARGIN) / across, (height - 2 * MARGIN) / up);
  const left = width / 2 - (x + state.zoom[1]) * scale, top = height / 2 + (y + state.zoom[2]) * scale;
  return {
    scale, left, top, width, height,
    /** @type {(x: number, y: number) => Pair} */
    toScreen: (x, y) => [left + x * scale, top - y * scale],
    /** @type {(x: number, y: number) => Pair} */
    toMap: (x, y) => [(x - left) / scale, (top - y) / scale],
  };
}

/** @param {Float32Array} points */
export function frameOf(points) {
  const low = [Infinity, Infinity], high = [-Infinity, -Infinity];
  points.forEach((value, i) => {
    if (value < low[i % 2]) low[i % 2] = value;
    if (value > high[i % 2]) high[i % 2] = value;
  });
  return [(low[0] + high[0]) / 2, (low[1] + high[1]) / 2, high[0] - low[0] || 1, high[1] - low[1] || 1];
}

/** The visible token within reach of a pixel, or -1. @param {number} x @param {number} y */
export function rowAt(x, y) {
  const { toMap, scale } = camera(), [mapX, mapY] = toMap(x, y), { points, shades } = scene;
  let best = -1, least = (10 / scale) ** 2;
  for (let row = 0; row < shades.length; row++) {
    const distance = (points[2 * row] - mapX) ** 2 + (points[2 * row + 1] - mapY) ** 2;
    if (distance < least && shades[row] !== HIDDEN) [best, least] = [row, distance];
  }
  return best;
}

export function drawPoints() {
  const { pen } = surface("points"), { width, height } = pen.canvas, ratio = devicePixelRatio;
  const image = pen.createImageData(width, height), pixels = image.data.fill(255);
  const { points, shades, selected, colours } = scene, { scale, left, top } = camera();
  const room = Math.sqrt((width * height) / ratio ** 2 / (scene.shown + 1)) * state.zoom[0] ** 0.7;
  const radius = ratio * Math.min(4, Math.max(0.8, 0.35 + room / 4.5)), reach = Math.ceil(radius);
  /** @type {number[]} Offsets of a disc's pixels, and their opacities. */
  const disc = [], cover = /** @type {number[]} */ ([]);
  for (let y = -reach; y <= reach; y++) {
    for (let x = -reach; x <= reach; x++) {
      const share = Math.min(1, radius + 0.5 - Math.hypot(x, y));
      if (share <= 0) continue;
      disc.push(4 * (y * width + x));
      cover.push(0.75 * share);
    }
  }
  for (const inFront of [false, true]) {
    for (let turn = 0; turn < shades.length; turn++) {
      // In a scrambled order, or the last speaker would cover the others.
      const row = (turn * 1000003) % shades.length, shade = shades[row];
      if (shade === HIDDEN) continue;
      const colour = selected && !selected[row] ? FAINT : colours[shade];
      if ((colour !== FAINT && (colour !== GREY || !!selected)) !== inFront) continue;
      const x = Math.round(ratio * (left + points[2 * row] * scale));
      const y = Math.round(ratio * (top - points[2 * row + 1] * scale));
      if (!(x >= reach && y >= reach && x < width - reach && y < height - reach)) continue;
      const [red, green, blue] = selected?.[row] && shade === MISSING ? GREY : colour;
      for (let i = 0, centre = 4 * (y * width + x); i < disc.length; i++) {
        const at = centre + disc[i], opacity = cover[i];
        pixels[at] += (red - pixels[at]) * opacity;
        pixels[at + 1] += (green - pixels[at + 1]) * opacity;
        pixels[at + 2] += (blue - pixels[at + 2]) * opacity;
      }
    }
  }
  pen.putImageData(image, 0, 0);
  drawNames(pen);
  drawOverlay();
}

/** Each class's name at its mean, so that colour is never the only clue.
 * @param {CanvasRenderingContext2D} pen */
function drawNames(pen) {
  const { points, shades, names, colours } = scene, { toScreen } = camera();
  const sums = names.slice(0, NAMED).map(() => [0, 0, 0]);
  shades.forEach((shade, row) => {
    if (shade >= sums.length) return;
    sums[shade][0] += points[2 * row];
    sums[shade][1] += points[2 * row + 1];
    sums[shade][2]++;
  });
  Object.assign(pen, { font: "600 12px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  /** @type {number[][]} */
  const taken = [];
  sums.forEach(([sumX, sumY, count], shade) => {
    const name = names[shade].slice(0, 24), half = pen.measureText(name).width / 2 + 4;
    const [x, y] = toScreen(sumX / count, sumY / count);
    if (!count || taken.some((box) => Math.abs(box[0] - x) < box[2] + half && Math.abs(box[1] - y) < 17)) return;
    taken.push([x, y, half]);
    Object.assign(pen, { fillStyle: "#ffffffe6", strokeStyle: css(colours[shade]), lineWidth: 1.25 });
    pen.beginPath();
    pen.roundRect(x - half, y - 8, 2 * half, 16, 4);
    pen.fill();
    pen.stroke();
    pen.fillStyle = "#1c2430";
    pen.fillText(name, x, y + 0.5);
  });
}

export function drawOverlay() {
  const { pen } = surface("overlay"), { toScreen } = camera(), { points } = scene;
  pen.beginPath();
  for (const corner of scene.outline) pen.lineTo(...toScreen(...corner));
  pen.closePath();
  Object.assign(pen, { strokeStyle: "#0b62a4", lineWidth: 1.25 });
  pen.stroke();
  for (const row of [...scene.near, scene.chosen]) {
    pen.beginPath();
    pen.arc(...toScreen(points[2 * row], points[2 * row + 1]), row === scene.chosen ? 8 : 4, 0, 7);
    for (const [strokeStyle, lineWidth] of [["#fff", 5], ["#1c2430", row === scene.chosen ? 2.5 : 1.5]]) {
      Object.assign(pen, { strokeStyle, lineWidth }).stroke();
    }
  }
}
