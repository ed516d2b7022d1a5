// The stretch of time that the ethogram shows, from the whole recording down to a few frames.

import { clamp } from "../dom.js";

const SHORTEST_S = 0.05;
const TICKS_S = [0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];

export class View {
  constructor(duration, start = 0, length = duration) {
    this.duration = duration;
    this.set(start, length);
  }

  get end() {
    return this.start + this.length;
  }

  set(start, length = this.length) {
    this.length = clamp(length, Math.min(SHORTEST_S, this.duration), this.duration);
    this.start = clamp(start, 0, this.duration - this.length);
  }

  /** The moment `around` stays where it is. */
  zoom(factor, around) {
    const share = clamp((around - this.start) / this.length, 0, 1);
    this.set(0, this.length * factor);
    this.set(around - share * this.length);
  }

  /** Shows a span with some time on either side. */
  frame({ start, end }, least = 0) {
    const length = Math.max(1.25 * (end - start), least);
    this.set((start + end - length) / 2, length);
  }

  /** Turns the page if the moment is out of sight. */
  follow(time) {
    if (time < this.start || time > this.end) this.set(time - (time < this.start ? 0.9 : 0.1) * this.length);
  }

  /** Round times, at most `most` of them, and the decimals that they need. */
  ticks(most) {
    const step = TICKS_S.find((each) => this.length / each <= most) ?? this.length;
    const first = Math.ceil(this.start / step);
    const times = Array.from({ length: Math.floor(this.end / step) - first + 1 }, (_, at) => (first + at) * step);
    return { times, decimals: Math.max(0, Math.ceil(-Math.log10(step))) };
  }
}
