// The spectrogram of what is in view. Until a new picture comes, the last one is drawn where it belongs.

import { inTurn, spectrogramAddress } from "../player/reels.js";

export const LONGEST_S = 600; // as on the server

export class Spectrogram {
  constructor(onLoad) {
    this.onLoad = onLoad;
  }

  /** The latest picture of this recording, as {image, start, end}, if there is one. */
  of(item, view, width) {
    const [start, end] = [view.start, Math.min(view.end, view.start + LONGEST_S - 1e-6)];
    this.wanted = { item, start, end, url: spectrogramAddress(item, start, end, width) };
    this.fetch();
    return this.picture?.item === item ? this.picture : null;
  }

  async fetch() {
    const { wanted } = this;
    if (this.isFetching || wanted.url === this.asked) return;
    [this.isFetching, this.asked] = [true, wanted.url];
    try {
      const image = await createImageBitmap(new Blob([await inTurn(wanted.url, () => true)]));
      this.picture?.image.close();
      this.picture = { ...wanted, image };
    } finally {
      this.isFetching = false;
      this.onLoad();
    }
  }
}
