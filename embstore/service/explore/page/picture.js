// A token's waveform, spectrogram and tiers, on the recording's clock.

import { $, counted, make, percent, say, styled, surface } from "./dom.js";
import { bytes } from "./server.js";
import { state } from "./state.js";

const BANDS = 129;

/** @param {Token} token */
export function drawPicture(token) {
  const [left, right] = token.shown;
  /** @param {number} time */
  const share = (time) => Math.min(1, Math.max(0, (time - left) / (right - left)));
  /** @param {HTMLElement} element @param {number} start */
  const placed = (element, start, end = NaN) =>
    styled(element, { left: percent(share(start)), width: isNaN(end) ? "" : percent(share(end) - share(start)) });

  for (const tier of /** @type {const} */ (["words", "phones"])) {
    const spans = token[tier].map(([start, end, label]) => placed(make("span", { title: label }, label), start, end));
    $(tier).replaceChildren(...spans);
  }
  const [start, end] = token.stretches.window, { frames } = token;
  placed($("band"), start, end);
  $("frames").replaceChildren(...frames.map((time) => placed(make("i"), time)));
  const rough = (right - left) / ($("clock").clientWidth / 60), unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * ([1, 2, 5].find((each) => each * unit >= rough) ?? 10), ticks = [];
  for (let n = Math.ceil(left / step); n * step < right - rough * 0.8; n++) {
    const digits = Math.max(0, -Math.floor(Math.log10(step)));
    ticks.push(placed(make("span", {}, `${(n * step).toFixed(digits)} s`), n * step));
  }
  $("clock").replaceChildren(...ticks);
  const taken = frames.length ? `, ${counted(frames.length, "frame")} (dots)` : "";
  $("window-caption").textContent = `Window ${state.window}: ${start.toFixed(3)}–${end.toFixed(3)} s${taken}`;

  say("silence", token.silence ?? "");
  $("wave").hidden = !token.outline;
  if (token.outline) drawWave(new Int8Array(bytes(token.outline).buffer));
  drawSpectrogram(bytes(token.spectrogram ?? ""));
}

/** @param {Int8Array} extremes The lowest and the highest sample of each column. */
function drawWave(extremes) {
  const { pen, width, height } = surface("wave");
  extremes.forEach((value, i) => pen.lineTo((((i >> 1) + 0.5) * 2 * width) / extremes.length, height * (0.5 - value / 270)));
  Object.assign(pen, { strokeStyle: "#1c2430", lineWidth: 0.8, lineJoin: "round" }).stroke();
}

/** @param {Uint8Array} levels */
function drawSpectrogram(levels) {
  const canvas = /** @type {HTMLCanvasElement} */ ($("spectrogram"));
  Object.assign(canvas, { width: levels.length / BANDS || 1, height: BANDS });
  const image = new ImageData(canvas.width, BANDS);
  levels.forEach((level, i) => (image.data[4 * i + 3] = level)); // Black, as opaque as it is loud.
  canvas.getContext("2d")?.putImageData(image, 0, 0);
}
