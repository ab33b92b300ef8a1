// How far the coding has come, and what the model has learnt.

import { $, counted, fill, make, percent, styled, surface, terms } from "./dom.js";

/** @type {Record<string, string>} */
const SCORES = { accuracy: "accuracy", balanced_accuracy: "balanced", kappa: "kappa", pcc: "Pearson’s r", mse: "squared error" };

/** @param {number} share */
const whole = (share) => `${Math.round(100 * share)}%`;

/** @param {Progress} progress */
export function showProgress({ sheet, coded, unsure, counts, restored, fitting, scores = {}, unit, curve = [], rates = [], notes = [] }) {
  const kinds = [...Object.entries(counts), ...(unsure ? [["unsure", unsure]] : [])].map(([name, count]) => `${name} ${count}`);
  fill($("tally"), [make("strong", {}, counted(coded, "code")), ` in ${sheet}`, make("p", { className: "note" }, kinds.join(" · "))]);
  $("restored").textContent = restored ? `An older copy was saved over the sheet. Put back: ${counted(restored, "answer")}.` : "";
  $("fitting").textContent = fitting && unit ? "Refitting…" : "";
  const figures = Object.keys(SCORES).filter((name) => name in scores).map((name) => {
    const figure = name.endsWith("accuracy") ? whole(scores[name]) : scores[name].toFixed(2);
    return make("p", { className: "note" }, make("strong", {}, figure), SCORES[name]);
  });
  const method = make("p", { className: "note" }, unit ? `Cross-validated, with ${unit}s held out` : "Not trained yet");
  fill($("scores"), [make("div", {}, ...figures), method]);
  drawCurve(curve, "pcc" in scores ? "Pearson’s r" : "Balanced accuracy");
  $("rate-section").hidden = !rates.length;
  fill($("rates"), rates.flatMap(rateRow));
  $("notes").hidden = !notes.length;
  fill($("notes"), notes.map((note) => make("p", {}, note)));
}

/** @param {NonNullable<Progress["rates"]>[number]} row */
function rateRow({ class: name, rate, low, high, uncorrected }) {
  const written = name === null ? (/** @type {number} */ mean) => mean.toFixed(2) : whole;
  const bar = make("div"), label = make("span", {}, name ?? "mean");
  if (rate === null) return [label, bar, make("span", { className: "note" }, `none yet; uncorrected ${written(uncorrected)}`)];
  if (name !== null) {
    bar.className = "interval";
    bar.append(styled(make("i"), { left: percent(low), width: percent(high - low) }), styled(make("b"), { left: percent(rate) }));
  }
  const interval = make("span", { className: "note", title: "95% interval" }, ` (${written(low)} to ${written(high)})`);
  return [label, bar, make("span", {}, make("strong", {}, written(rate)), interval)];
}

/** @param {Pair[]} curve @param {string} score */
function drawCurve(curve, score) {
  if (($("curve").hidden = curve.length < 2)) return;
  $("curve").ariaLabel = `${score} by codes: ${curve.map(([codes, value]) => `${value.toFixed(2)} from ${codes}`).join(", ")}`;
  const { pen, width, height } = surface("curve"), most = curve[curve.length - 1][0];
  const floor = Math.min(0.5, ...curve.map(([, value]) => Math.floor(10 * value) / 10));
  /** @type {(codes: number, value: number) => Pair} */
  const at = (codes, value) => [30 + (codes / most) * (width - 44), 26 + ((1 - value) / (1 - floor)) * (height - 46)];
  Object.assign(pen, { font: "11px system-ui, sans-serif", fillStyle: "#5b6675", textBaseline: "middle" });
  pen.fillText(`${score}, by codes learnt from`, 0, 9);
  for (const value of [floor, 1]) pen.fillText(value.toFixed(1), 0, at(0, value)[1]);
  pen.textAlign = "center";
  for (const [codes] of curve) pen.fillText(String(codes), at(codes, 0)[0], height - 8);
  pen.fillStyle = "#dde2e8";
  for (const value of [floor, (floor + 1) / 2, 1]) pen.fillRect(...at(0, value), width - 36, 1);
  Object.assign(pen, { strokeStyle: "#0b62a4", fillStyle: "#0b62a4", lineWidth: 2 });
  for (const point of curve) pen.lineTo(...at(...point));
  pen.stroke();
  for (const point of curve) {
    pen.beginPath();
    pen.arc(...at(...point), 3, 0, 7);
    pen.fill();
  }
}

/** Without an answer, it only says what will show. @param {string} [word] @param {string} [code] @param {Told} [told] */
export function showLast(word = "", code = "", told = undefined) {
  if (!told) return fill($("last"), terms([["Guesses stay hidden until you answer.", ""]]));
  const sure = told.probability ? ` (${whole(told.probability)})` : "";
  /** @type {[string, string][]} */
  const rows = [
    ["Token", `${word}, ${told.drawn ?? "picked"}`],
    ["You", code || "skipped"],
    ["Model", told.guess ? told.guess + sure : ""],
    ["Aligner", told.aligner ?? ""],
  ];
  fill($("last"), terms(rows.filter(([, value]) => value)));
}
