// Reels are short stretches of a file as JPEG frames and samples. They are fetched a few at a time, and kept a while.

import { address, request } from "../api.js";

const KEPT_BYTES = 150e6;
const AT_ONCE = 3; // a browser has six connections, and an edit must never wait for one
const kept = new Map();
const waiting = [];
let [keptBytes, running] = [0, 0];

export const reelAddress = (item, start_s, end_s, options) => address("api/reel", { item, start_s, end_s, ...options });
export const spectrogramAddress = (item, start_s, end_s, width) =>
  address("api/spectrogram", { item, start_s, end_s, size_px: Math.min(4096, Math.ceil(width)) });

export const keptReel = (url) => kept.get(url);

/** Resolves to the response's body, or to null if `isWanted` says no when its turn comes. */
export async function inTurn(url, isWanted, isUrgent = false) {
  if (running >= AT_ONCE) await new Promise((resolve) => (isUrgent ? waiting.unshift(resolve) : waiting.push(resolve)));
  else running++;
  try {
    return isWanted() ? await (await request(url)).arrayBuffer() : null;
  } finally {
    if (waiting.length) waiting.shift()();
    else running--;
  }
}

export async function loadReel(url, isWanted = () => true, isUrgent = false) {
  if (kept.has(url)) return kept.get(url);
  const bytes = await inTurn(url, isWanted, isUrgent);
  if (bytes && !kept.has(url)) keep(url, parse(bytes));
  return kept.get(url) ?? null;
}

function keep(url, reel) {
  for (const [oldest, { size }] of kept) {
    if (keptBytes < KEPT_BYTES) break;
    kept.delete(oldest);
    keptBytes -= size;
  }
  kept.set(url, reel);
  keptBytes += reel.size;
}

function parse(bytes) {
  let at = 4 + new DataView(bytes).getUint32(0);
  const { times_s: times, sizes } = JSON.parse(new TextDecoder().decode(bytes.slice(4, at)));
  const frames = sizes.map((size) => new Blob([bytes.slice(at, (at += size))], { type: "image/jpeg" }));
  return { times, frames, samples: new Int16Array(bytes.slice(at)), size: bytes.byteLength };
}

export const ROUNDING_S = 0.001; // as the readers allow for the times of frames

/** The number of the frame that is on screen at this time. */
export const frameAt = (reel, time) => Math.max(0, reel.times.findLastIndex((each) => each <= time + ROUNDING_S));
