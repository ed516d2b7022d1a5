// A canvas that shows JPEG frames. If decoding falls behind, frames are dropped and the last one is shown.

import { element, sentence } from "../dom.js";

export class Screen {
  canvas = element("canvas", { hidden: true });
  message = element("p");
  node = element("div", { class: "screen" }, this.canvas, this.message);

  async show(frame) {
    this.wanted = frame;
    if (this.isBusy || !frame) return;
    this.isBusy = true;
    try {
      while (this.wanted && this.shown !== this.wanted) this.draw(await createImageBitmap((this.shown = this.wanted)));
    } finally {
      this.isBusy = false;
    }
  }

  draw(picture) {
    const { canvas } = this;
    if (canvas.width !== picture.width || canvas.height !== picture.height) {
      [canvas.width, canvas.height] = [picture.width, picture.height];
    }
    canvas.getContext("2d").drawImage(picture, 0, 0);
    picture.close();
    canvas.hidden = !this.wanted;
    if (this.wanted) this.message.textContent = "";
  }

  /** Text in place of the picture. */
  say(text) {
    this.wanted = this.shown = null;
    this.canvas.hidden = true;
    this.message.textContent = this.message.title = sentence(text);
  }
}
