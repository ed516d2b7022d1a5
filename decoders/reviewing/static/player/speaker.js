// Plays the samples of reels back to back.

export const RATE_HZ = 32000;
const LEAD_S = 0.02;
let context;

export class Speaker {
  given = new WeakSet();
  sources = new Set();

  /** Plays a reel `delay` seconds after the moment of the first call, unless it has been given since the last stop. */
  schedule(reel, delay) {
    if (this.given.has(reel) || navigator.userActivation?.hasBeenActive === false) return;
    context ??= new AudioContext({ sampleRate: RATE_HZ });
    this.origin ??= context.currentTime + LEAD_S;
    this.given.add(reel);
    if (!reel.samples.length) return;
    const buffer = new AudioBuffer({ length: reel.samples.length, sampleRate: RATE_HZ });
    buffer.copyToChannel(Float32Array.from(reel.samples, (sample) => sample / 32768), 0);
    const source = new AudioBufferSourceNode(context, { buffer });
    const start = Math.round((this.origin + delay) * RATE_HZ) / RATE_HZ;
    const late = Math.max(0, context.currentTime + LEAD_S - start);
    source.connect(context.destination);
    source.start(start + late, late);
    source.onended = () => this.sources.delete(source);
    this.sources.add(source);
  }

  stop() {
    for (const source of this.sources) source.stop();
    this.given = new WeakSet();
    this.origin = undefined;
  }
}
