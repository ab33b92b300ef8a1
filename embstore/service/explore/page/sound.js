// Playing a stretch of a token's utterance, with a cursor in its picture.

import { $, percent, warn } from "./dom.js";
import { remembering, request } from "./server.js";
import { state } from "./state.js";

const RATE = 16_000, WAV_HEADER = 44, FADE_SECONDS = 0.002;

/** @type {AudioContext | undefined} */
let context;
/** @type {AudioBufferSourceNode | undefined} */
let playing;
let turn = 0;

/** @param {object} question */
async function samples(question) {
  const wav = await (await request("sound", question)).arrayBuffer();
  const wave = new Float32Array(wav, WAV_HEADER), buffer = new AudioBuffer({ length: wave.length, sampleRate: RATE });
  buffer.copyToChannel(wave, 0);
  return buffer;
}
/** Only the next tokens to code are kept. Others are asked for anew, as a speaker may withdraw. */
const queued = remembering(4, samples);

/** @param {string} token @param {Extent} extent */
export function load(token, extent) {
  return (state.mode === "code" ? queued : samples)({ token, window: state.window, extent, slow: state.slow });
}

export function stop() {
  turn++;
  playing?.stop();
  $("cursor").hidden = true;
}

/** @param {string} token @param {Extent} extent @param {Token} [pictured] */
export async function play(token, extent, pictured) {
  stop();
  const own = turn, buffer = await load(token, extent).catch(warn);
  // A browser keeps a page silent until the first key or click.
  if (!buffer || own !== turn || navigator.userActivation?.hasBeenActive === false) return;
  const audio = (context ??= new AudioContext()), began = audio.currentTime + 0.01, end = began + buffer.duration;
  const volume = new GainNode(audio, { gain: 0 }), fade = Math.min(FADE_SECONDS, buffer.duration / 2);
  // An abrupt edge would click, and could pass for a burst.
  volume.gain.setValueAtTime(0, began).linearRampToValueAtTime(1, began + fade);
  volume.gain.setValueAtTime(1, end - fade).linearRampToValueAtTime(0, end);
  playing = new AudioBufferSourceNode(audio, { buffer });
  playing.connect(volume).connect(audio.destination);
  playing.start(began);
  const follow = () => {
    if (!pictured || own !== turn) return;
    const share = (audio.currentTime - began) / buffer.duration;
    const [from, to] = pictured.stretches[extent], [left, right] = pictured.shown;
    $("cursor").hidden = share >= 1;
    $("cursor").style.left = percent((from + share * (to - from) - left) / (right - left));
    if (share < 1) requestAnimationFrame(follow);
  };
  follow();
}
