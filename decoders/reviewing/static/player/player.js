// Plays a clip or a recording from its reels, at any speed, and steps through its frames.

import { clamp, toast } from "../dom.js";
import { ROUNDING_S, frameAt, keptReel, loadReel, reelAddress } from "./reels.js";
import { RATE_HZ, Speaker } from "./speaker.js";

export const SPEEDS = [1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, 16];
const SIZE_PX = 960;
const FRAMES_A_SECOND = 32; // at most, while playing
const STILL_REEL_S = 0.5; // when paused, reels have every frame
const [REELS_AHEAD, FASTEST_WITH_SOUND] = [2, 2];

export class Player {
  time = 0;
  speed = 1;
  isPlaying = false;
  speaker = new Speaker();

  /** `screen` may be null, for sound alone. `onChange` is called whenever the time or the state has changed. */
  constructor(screen, onChange) {
    Object.assign(this, { screen, onChange });
  }

  /** `media` is {item, start_s, end_s, band_hz}. Ultrasound is slowed until it can be heard. */
  open(media, time = media.start_s) {
    const audible = SPEEDS.findLast((speed) => speed * (media.band_hz?.[1] ?? 0) <= 0.75 * RATE_HZ) ?? SPEEDS[0];
    if (!this.media) this.speed = Math.min(1, audible);
    this.media = media;
    this.isPlaying = false;
    this.screen?.say("");
    this.seek(time);
  }

  seek(time) {
    this.time = clamp(time, this.media.start_s, this.media.end_s);
    this.restart();
  }

  play({ until = this.media.end_s, loops = false } = {}) {
    Object.assign(this, { until, loops, isPlaying: true });
    this.seek(this.time >= until - ROUNDING_S ? this.media.start_s : this.time);
  }

  pause() {
    this.isPlaying = false;
    if (this.media) this.restart();
  }

  setSpeed(speed) {
    this.speed = speed;
    this.restart();
  }

  changeSpeed = (by) => this.setSpeed(SPEEDS[clamp(SPEEDS.indexOf(this.speed) + by, 0, SPEEDS.length - 1)]);

  /** To the start of the next frame, or of the one before. */
  async step(direction) {
    if (this.isStepping) return;
    [this.isStepping, this.isPlaying] = [true, false];
    try {
      const at = (time) => loadReel(this.stillAddress(Math.max(0, time)), undefined, true);
      const reel = await at(this.time);
      const shown = reel.times[frameAt(reel, this.time)] ?? this.time;
      const later = (each) => each > shown + ROUNDING_S;
      const time =
        direction > 0
          ? (reel.times.find(later) ?? (await at(this.time + STILL_REEL_S)).times.find(later))
          : (await at(shown - 2 * ROUNDING_S)).times.findLast((each) => each < shown - ROUNDING_S);
      this.seek(time ?? this.time + direction * STILL_REEL_S);
    } finally {
      this.isStepping = false;
    }
  }

  stillAddress(time) {
    const start = Math.floor(time / STILL_REEL_S) * STILL_REEL_S;
    return reelAddress(this.media.item, start, start + STILL_REEL_S, { size_px: SIZE_PX });
  }

  /** The reels that are needed now, in order. One for playing lasts a second, so `speed` seconds of the file. */
  wanted() {
    if (!this.isPlaying) return this.screen ? [{ url: this.stillAddress(this.time) }] : [];
    const { speed } = this;
    const sound_hz = speed > FASTEST_WITH_SOUND ? 0 : RATE_HZ / speed;
    const options = { size_px: SIZE_PX, step_s: speed / FRAMES_A_SECOND, sound_hz };
    return Array.from({ length: 1 + REELS_AHEAD }, (_, ahead) => (Math.floor(this.time / speed) + ahead) * speed)
      .filter((start) => start < this.until)
      .map((start) => ({ start, url: reelAddress(this.media.item, start, start + speed, options) }));
  }

  restart() {
    this.anchor = null;
    this.speaker.stop();
    this.tick();
  }

  tick() {
    cancelAnimationFrame(this.nextTick);
    const before = this.time;
    if (this.anchor) this.time = this.anchor.time + ((performance.now() - this.anchor.at) / 1000) * this.speed;
    if (this.isPlaying && this.time >= this.until) {
      this.isPlaying = this.loops && this.until > this.media.start_s;
      return this.seek(this.isPlaying ? this.media.start_s : this.until);
    }
    const wanted = this.wanted();
    const reel = wanted.length && keptReel(wanted[0].url);
    if (reel) this.present(reel, wanted);
    else if (this.anchor) {
      this.anchor = null; // wait for the reel, where the last one ended
      this.time = Math.min(wanted[0].start, (Math.floor(before / this.speed) + 1) * this.speed);
      this.speaker.stop();
    }
    this.fetchMissing();
    if (this.isPlaying) this.nextTick = requestAnimationFrame(() => this.tick());
    this.onChange();
  }

  present(reel, wanted) {
    this.hasPictures = reel.frames.length > 0;
    this.screen?.show(reel.frames[frameAt(reel, this.time)]);
    if (!this.isPlaying) return;
    this.anchor ??= { time: this.time, at: performance.now() };
    for (const { url, start } of wanted.filter(({ url }) => keptReel(url))) {
      this.speaker.schedule(keptReel(url), (start - this.anchor.time) / this.speed);
    }
  }

  /** One at a time, so that the reader keeps its place, and a drag asks only for where it is now. */
  async fetchMissing() {
    const missing = this.wanted().find(({ url }) => !keptReel(url));
    if (!missing || this.isFetching) return;
    const { media } = this;
    this.isFetching = true;
    const failure = await loadReel(missing.url, undefined, true).then(() => null, (error) => error);
    this.isFetching = false;
    if (!failure || media !== this.media) return this.tick();
    if (this.screen) this.screen.say(failure.message);
    else toast(failure.message);
    [this.isPlaying, this.anchor] = [false, null];
    cancelAnimationFrame(this.nextTick);
    this.onChange();
  }
}
