// One clip in the grid: its looping preview, and its label or the model's guess.

import { element, percent, render } from "../dom.js";
import { frameAt, inTurn, loadReel, reelAddress, spectrogramAddress } from "../player/reels.js";
import { Screen } from "../player/screen.js";
import { REASONS } from "../tabs.js";

const SIZE_PX = 320;
const [LONGEST_LOOP_S, FRAMES_A_SECOND] = [5, 10]; // a longer clip is sped up
const USUAL_REASONS = ["varied", "uncertain"]; // they get no badge
let made = 0;

/** A test clip is labelled without the model's help, and a label is questioned only where the user asks for that. */
export const guessOf = (card) => ((card.labels.length ? card.isQuestioned : card.reason !== "random") ? card.guess : []);

export function showVerdict(node, card, classes) {
  const chip = (kind) => (name) =>
    element("span", { class: `chip ${kind}`, title: name, "--colour": classes.colour(name) }, element("span", { class: "clipped" }, kind === "guess" ? `${name}?` : name));
  const guess = guessOf(card);
  render(node, [card.labels, guess, card.confidence, classes.names], () => [
    ...card.labels.map(chip("label")),
    ...guess.map(chip("guess")),
    !card.labels.length && !guess.length && element("span", { class: "none clipped" }, card.reason === "random" ? "Your call" : "No label"),
    guess.length > 0 && card.confidence !== null && element("span", { class: "count" }, percent(card.confidence)),
  ]);
}

export async function showSpectrogram(screen, card, width, isWanted) {
  const bytes = await inTurn(spectrogramAddress(card.item, card.start_s, card.end_s, width), isWanted);
  screen.node.classList.add("stretched");
  if (bytes) screen.show(new Blob([bytes]));
}

export class Tile {
  screen = new Screen();
  verdict = element("div", { class: "verdict" });
  playhead = element("div", { class: "playhead", hidden: true });

  constructor(card, listeners) {
    this.card = card;
    this.length = card.end_s - card.start_s;
    this.pace = Math.max(1, this.length / LONGEST_LOOP_S);
    const reason = !USUAL_REASONS.includes(card.reason) && REASONS[card.reason];
    const badges = element(
      "div",
      { class: "badges" },
      reason && element("span", { title: reason.about }, reason.text),
      card.pictures && this.pace >= 1.5 && element("span", { class: "pace", title: "The preview is sped up" }, `${Math.round(this.pace)}×`),
    );
    const name = element("div", { class: "name clipped", title: card.item }, card.item.split("/").at(-1));
    this.screen.node.append(this.playhead);
    this.node = element("div", { id: `tile-${made++}`, class: "tile", role: "option", ...listeners }, this.screen.node, badges, this.verdict, name);
  }

  /** With `whole`, the loop; otherwise the first frame, which comes sooner. */
  async load(whole) {
    const { card, screen } = this;
    const isWanted = () => this.node.isConnected;
    try {
      if (card.pictures && (!whole || this.length > 0)) {
        const options = { size_px: SIZE_PX, step_s: this.pace / FRAMES_A_SECOND };
        const reel = await loadReel(reelAddress(card.item, card.start_s, whole ? card.end_s : card.start_s, options), isWanted);
        if (whole) [this.reel, this.loadedAt] = [reel, performance.now()];
        if (!screen.wanted) screen.show(reel?.frames[0]);
      } else if (!whole && card.band_hz) await showSpectrogram(screen, card, SIZE_PX, isWanted);
      else if (!whole) screen.say("Features only: there is nothing to show.");
      this.hasFailed &&= !whole;
    } catch (error) {
      this.hasFailed = error.status === 0;
      if (!this.hasFailed) screen.say(error.message);
    }
  }

  animate(now) {
    if (!this.reel) return;
    const time = this.card.start_s + ((Math.max(0, now - this.loadedAt) / 1000) * this.pace) % this.length;
    this.screen.show(this.reel.frames[frameAt(this.reel, time)]);
  }
}
