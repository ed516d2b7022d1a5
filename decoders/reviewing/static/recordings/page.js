// The page for recordings: a player over an ethogram.

import { get } from "../api.js";
import { byId, clock, duration, element, memory, percent, render, toast } from "../dom.js";
import { Player } from "../player/player.js";
import { Screen } from "../player/screen.js";
import { Transport } from "../player/transport.js";
import { showTabs } from "../tabs.js";
import { label, togglePlay } from "./actions.js";
import { commandsOf } from "./commands.js";
import { Ethogram } from "./ethogram.js";
import { followPointer } from "./pointer.js";
import { Scoring, isGuess, isSame } from "./scoring.js";
import { Tour, VIEWS } from "./tour.js";
import { View } from "./view.js";

const LEAST_CONTEXT_S = 3;

export class Page {
  recordings = [];
  tour = new Tour({ view: "suggested" });
  opened = new Map(); // when each bout began that a key has started and not yet ended
  screen = new Screen();
  player = new Player(this.screen, () => this.showTime());
  status = element("span", { class: "status clipped", role: "status" });
  transport = new Transport(this.player, () => togglePlay(this), this.status);
  ethogram = new Ethogram(this);
  tabs = element("nav", { class: "tabs", "aria-label": "What to look at" });
  chooser = element("select", { "aria-label": "Recording", onchange: () => this.open(this.chooser.value) });
  back = element("button", { class: "quiet", onclick: () => this.step(-1) }, element("kbd", {}, "B"), "Back");
  next = element("button", { onclick: () => this.step(1) }, element("kbd", {}, "N"), "Next");

  constructor(main, classes, onChange) {
    Object.assign(this, { classes, onChange });
    this.commands = commandsOf(this);
    followPointer(this, this.ethogram);
    this.transport.speed.addEventListener("change", this.focus);
    const toolbar = element("div", { class: "toolbar" }, this.tabs, this.chooser, this.back, this.next);
    main.classList.add("recording");
    main.append(toolbar, this.screen.node, this.transport.node, this.ethogram.node);
    addEventListener("pagehide", () => this.scoring && memory.set("place", { item: this.media.item, time: this.player.time, ...this.view }));
  }

  get showsPictures() {
    return this.player.hasPictures || !this.media.band_hz;
  }

  get shownGuesses() {
    return this.hidesGuesses ? [] : this.scoring.guesses;
  }

  get openBouts() {
    const { time } = this.player;
    return [...this.opened].map(([label, from]) => ({ label, start: Math.min(from, time), end: Math.max(from, time) }));
  }

  focus = () => this.ethogram.canvas.focus({ preventScroll: true });
  label = (name) => label(this, name);
  search = (text) => this.startTour({ view: "search", text });

  findSimilar() {
    const { start, end } = this.selected ?? this.range;
    return this.startTour({ view: "search", like: { item: this.media.item, start_s: start, end_s: end } });
  }

  /** `place` is {time, start, length}. */
  async open(item, place = {}) {
    this.opening = item;
    await this.edits.whenSaved();
    const { marks, labels_version, ...media } = await get("marks", { item });
    if (this.opening !== item) return;
    Object.assign(this, { media, scoring: new Scoring(item, media.end_s), view: new View(media.end_s, place.start, place.length) });
    Object.assign(this, { selected: null, range: null, moment: null, hidesGuesses: media.is_test, guessesVersion: null });
    this.marksVersion = String([this.state.session, labels_version]);
    this.opened.clear();
    this.scoring.setMarks(marks);
    this.player.hasPictures = media.pictures;
    this.player.open(media, place.time ?? media.seen[0][0]);
    this.focus();
    this.redraw();
    this.updateGuesses();
  }

  openNeighbour(by) {
    const next = this.recordings[this.recordings.findIndex(({ item }) => item === this.media.item) + by];
    return next && this.open(next.item);
  }

  startTour(query) {
    this.tour = new Tour(query);
    this.moment = null;
    byId("search").value = query.text ?? "";
    this.redraw();
    return this.step(1);
  }

  async step(by) {
    const { tour } = this;
    await this.edits.whenSaved();
    const found = await tour.step(by);
    if (found === null && by > 0) toast(VIEWS[tour.query.view]?.empty ?? "There is no further match.");
    if (!found || tour !== this.tour) return;
    if (found.item !== this.media.item) await this.open(found.item);
    this.moment = { start: found.start_s, end: found.end_s, about: tour.about(found) };
    this.hidesGuesses = found.reason === "random" || this.media.is_test;
    this.view.frame(this.moment, LEAST_CONTEXT_S);
    this.player.pause();
    this.selectRange(null, found.start_s);
  }

  select(bout, time) {
    [this.selected, this.range] = [bout, null];
    if (time !== undefined) this.player.seek(time);
    this.redraw();
  }

  selectRange(range, time) {
    this.select(null, time);
    this.range = range;
    this.redraw();
  }

  /** Adds a bout, perhaps in place of the `old` bout or guess, and selects it. */
  place(bout, old) {
    const [edit, placed] = this.scoring.place(bout, old, `${!old ? "adding" : isGuess(old) ? "accepting" : "changing"} ${bout.label}`);
    this.edits.make(edit);
    this.select(placed);
  }

  apply(edit) {
    this.scoring.apply(edit);
    this.redraw();
  }

  async reveal({ remove, add }) {
    const [item, , start, end] = add.at(-1) ?? remove.at(-1);
    if (item !== this.media.item) await this.open(item);
    this.selectRange(null, end < this.view.start || start > this.view.end ? start : undefined);
  }

  /** If nothing but this edit has happened, the marks need not be fetched again. */
  saved(_, { labels_version }) {
    const { session } = this.state;
    if (this.marksVersion === String([session, labels_version - 1])) this.marksVersion = String([session, labels_version]);
  }

  reload() {
    this.marksVersion = null;
  }

  async update(state) {
    const listVersion = String([state.session, state.labels_version]);
    this.state = state;
    if (listVersion !== this.listVersion) this.recordings = (await get("recordings")).recordings;
    this.listVersion = listVersion;
    if (!this.scoring) {
      const place = memory.get("place");
      return this.recordings.some(({ item }) => item === place?.item) ? this.open(place.item, place) : this.open(this.recordings[0].item);
    }
    const { scoring } = this;
    const fresh = listVersion !== this.marksVersion && (await this.edits.unlessOvertaken(() => get("marks", { item: scoring.item })));
    if (fresh && scoring === this.scoring) {
      this.marksVersion = String([state.session, fresh.labels_version]);
      scoring.setMarks(fresh.marks);
      if (this.selected && !isGuess(this.selected)) this.selected = scoring.bouts.find((bout) => isSame(bout, this.selected));
    }
    await this.updateGuesses();
  }

  /** They do not change while one is selected or dragged. */
  async updateGuesses() {
    const { scoring, state } = this;
    const version = String([state.session, state.model_version]);
    const isHeld = () => this.dragged || (this.selected && isGuess(this.selected));
    if (version !== this.guessesVersion && !isHeld()) {
      const { guesses } = await get("guesses", { item: scoring.item });
      if (scoring === this.scoring && !isHeld()) {
        this.guessesVersion = version;
        scoring.setGuesses(guesses);
      }
    }
    this.redraw();
  }

  showTime() {
    const { time } = this.player;
    if (time !== this.shownTime && !this.dragged) this.view.follow(time);
    this.shownTime = time;
    this.screen.node.hidden = !this.showsPictures;
    this.transport.show();
    this.ethogram.redraw();
  }

  describe() {
    const { selected, range, moment, opened } = this;
    const times = ({ start, end }) => `${clock(start, 2)} to ${clock(end, 2)} (${duration(end - start)})`;
    if (opened.size) return `${[...opened.keys()].join(", ")} has started. Press its key again where it ends.`;
    if (selected) return `${selected.label}${isGuess(selected) ? `? ${percent(selected.confidence)} sure` : ""}, ${times(selected)}`;
    if (range) return `${times(range)}. A class's key makes it a bout.`;
    return moment?.about ?? (this.hidesGuesses ? "The guesses are hidden. G shows them." : "Drag in a lane to add a bout, or press a class's key at its start and its end.");
  }

  redraw() {
    if (!this.scoring) return;
    const { query } = this.tour;
    const views = query.view === "search" ? { ...VIEWS, search: { text: query.like ? "Similar" : `“${query.text.slice(0, 28)}”` } } : VIEWS;
    showTabs(this.tabs, views, query.view, this.state.counts, (view) => this.startTour(view === "search" ? query : { view }));
    render(this.chooser, [this.listVersion], () =>
      this.recordings.map(({ item, seen_s, scored_s }) => element("option", { value: item }, `${item} · ${scored_s ? `${percent(scored_s / seen_s)} scored` : duration(seen_s)}`)),
    );
    if (this.chooser.value !== this.media.item) this.chooser.value = this.media.item;
    this.back.disabled = this.tour.at <= 0;
    this.status.textContent = this.status.title = this.describe();
    this.ethogram.redraw();
    this.onChange();
  }
}
