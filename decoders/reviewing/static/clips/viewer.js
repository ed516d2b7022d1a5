// The selected clip, large, at its own pace and with its sound. The keys for labelling go on working.

import { element } from "../dom.js";
import { Player } from "../player/player.js";
import { Screen } from "../player/screen.js";
import { Transport } from "../player/transport.js";
import { showSpectrogram, showVerdict } from "./tile.js";

const SPECTROGRAM_WIDTH_PX = 1200;

export class Viewer {
  screen = new Screen();
  spectrogram = new Screen();
  playhead = element("div", { class: "playhead" });
  player = new Player(this.screen, () => this.showTime());
  name = element("span", { class: "name clipped" });
  verdict = element("div", { class: "verdict" });
  slider = element("input", { type: "range", step: "any", tabindex: -1, "aria-label": "Time" });
  transport = new Transport(this.player, () => this.toggle(), this.slider);

  constructor(classes) {
    this.classes = classes;
    const close = element("button", { class: "quiet", onclick: () => this.node.close() }, element("kbd", {}, "Esc"), "Close");
    const heading = element("div", { class: "heading" }, this.verdict, this.name, close);
    const attributes = { class: "viewer", closedby: "any", tabindex: -1, "aria-label": "Clip", onclose: () => this.player.pause() };
    this.node = element("dialog", attributes, heading, this.screen.node, this.spectrogram.node, this.transport.node);
    this.spectrogram.node.append(this.playhead);
    this.slider.oninput = () => this.player.seek(this.slider.valueAsNumber);
    for (const type of ["change", "click"]) this.transport.node.addEventListener(type, ({ target, type }) => {
      if (type === "change" || !target.matches("select")) this.node.focus(); // so that the keys label again
    });
  }

  open() {
    this.card = null;
    this.node.showModal();
    this.node.focus();
  }

  toggle = () => (this.player.isPlaying ? this.player.pause() : this.player.play({ loops: this.card.pictures }));

  show(card) {
    if (!this.node.open) return;
    if (!card) return this.node.close();
    showVerdict(this.verdict, card, this.classes);
    if (card === this.card) return;
    this.card = card;
    this.name.textContent = card.item;
    this.transport.node.hidden = card.end_s <= card.start_s;
    Object.assign(this.slider, { min: card.start_s, max: card.end_s });
    this.spectrogram.node.hidden = !card.band_hz;
    this.spectrogram.say("");
    if (card.band_hz) showSpectrogram(this.spectrogram, card, SPECTROGRAM_WIDTH_PX, () => card === this.card);
    this.player.hasPictures = card.pictures;
    this.player.open(card);
    if (card.end_s > card.start_s) this.toggle();
  }

  showTime() {
    const { time, media, hasPictures } = this.player;
    this.screen.node.hidden = !hasPictures && Boolean(media.band_hz) && !this.screen.message.textContent;
    this.slider.value = time;
    this.playhead.style.setProperty("--played", (time - media.start_s) / (media.end_s - media.start_s));
    this.transport.show();
  }
}
