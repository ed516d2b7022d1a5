// The page for clips: views of the store, a page of tiles at a time.

import { post } from "../api.js";
import { byId, count, element, memory, number, render, toast } from "../dom.js";
import { showTabs } from "../tabs.js";
import { commandsOf } from "./commands.js";
import { Grid } from "./grid.js";
import { guessOf } from "./tile.js";
import { Viewer } from "./viewer.js";

const VIEWS = {
  suggested: { text: "Suggested", about: "The clips most worth labelling next", empty: "Nothing is left to suggest." },
  unlabelled: { text: "Unlabelled", about: "With a class chosen, its surest guesses come first", empty: "No unlabelled clip is here." },
  labelled: { text: "Labelled", about: "The newest first", empty: "No labelled clip is here." },
  doubted: { text: "Doubted", about: "Labels that the other labels speak against", empty: "No label looks wrong." },
  mistaken: { text: "Mistaken", about: "Test clips that the model gets wrong", empty: "No test clip is mistaken." },
  all: { text: "All", empty: "No clip is here." },
};
const marksOf = (cards, labelsOf) => cards.map((card) => [card.item, labelsOf(card)]).filter(([, labels]) => labels.length);

export class Page {
  query = {};
  pages = [];
  at = 0;
  tabs = element("nav", { class: "tabs", "aria-label": "Views" });
  filter = element("select", { "aria-label": "Class", onchange: () => this.narrow(this.filter.value || null) });
  back = element("button", { class: "quiet", onclick: () => this.turn(-1) }, element("kbd", {}, "B"), "Back");
  next = element("button", { onclick: () => this.turn(1) }, element("kbd", {}, "N"), "Next");

  constructor(main, classes, onChange) {
    Object.assign(this, { classes, onChange });
    this.grid = new Grid(classes, { onSelect: () => this.redraw(), onOpen: () => this.openViewer() });
    this.viewer = new Viewer(classes);
    this.commands = commandsOf(this);
    main.append(element("div", { class: "toolbar" }, this.tabs, this.filter, this.back, this.next), this.grid.node, this.viewer.node);
  }

  get isSearching() {
    return Boolean(this.query.text || this.query.like);
  }

  get home() {
    return { view: this.state.counts.unlabelled ? "suggested" : "all" };
  }

  focus = () => this.grid.node.focus();
  search = (text) => this.open({ view: "all", text });
  findSimilar = () => this.open({ view: "all", like: this.grid.current.card.item });
  narrow = (label) => this.open({ ...this.query, label, view: this.query.view === "suggested" ? "unlabelled" : this.query.view });

  cycleViews(by) {
    const names = Object.keys(VIEWS);
    return this.open({ view: names.at((names.indexOf(this.query.view) + by) % names.length) });
  }

  async open(query) {
    const page = await this.fetchPage(query, []);
    if (!page) return;
    [this.query, this.pages] = [query, [page]];
    memory.set("query", query);
    byId("search").value = query.text ?? "";
    this.goTo(0);
    if (!this.viewer.node.open) this.focus();
  }

  async turn(by) {
    if (this.request) return;
    if (by > 0 && this.at === this.pages.length - 1) {
      const page = await this.fetchPage(this.query, this.pages.flatMap(({ cards }) => cards.map((card) => card.item)));
      if (page?.cards.length) this.pages.push(page);
      else if (page) toast("That was the last page of this view.");
    }
    if (this.pages[this.at + by]) this.goTo(this.at + by);
  }

  /** Null if another request has come since. */
  async fetchPage(query, skip) {
    const [columns, rows] = this.grid.room;
    const request = (this.request = {});
    this.grid.node.ariaBusy = true;
    try {
      await this.edits.whenSaved();
      const page = await post("page", { ...query, skip, number: columns * rows });
      for (const card of page.cards) card.isQuestioned = ["doubted", "mistaken"].includes(query.view);
      return request === this.request ? page : null;
    } finally {
      if (request === this.request) [this.request, this.grid.node.ariaBusy] = [null, false];
    }
  }

  goTo(at) {
    this.at = at;
    this.grid.fill(this.pages[at].cards, VIEWS[this.query.view].empty);
    this.reload();
  }

  openViewer() {
    this.viewer.open();
    this.grid.select(this.grid.at);
  }

  /** With `adds`, the class joins the clips' other labels, or leaves them. */
  label(name, adds) {
    if (!name) return;
    const cards = this.selectedCards();
    const without = (card) => card.labels.filter((label) => label !== name);
    const allHave = cards.every((card) => card.labels.includes(name));
    this.change(cards, (card) => (!adds ? [name] : allHave ? without(card) : [...without(card), name]), name);
    if (!adds) this.advance();
  }

  accept() {
    const cards = this.selectedCards();
    if (cards.every((card) => !guessOf(card).length && !card.labels.length)) return toast("There is no guess here. Press a class's key, or L.");
    this.change(cards.filter((card) => guessOf(card).length), guessOf, "the guess");
    this.advance();
  }

  acceptAll() {
    this.change(this.grid.cards.filter((card) => !card.labels.length && guessOf(card).length), guessOf, "the guess");
    const left = this.grid.cards.findIndex((card) => !card.labels.length);
    return left < 0 ? this.turn(1) : this.grid.select(left);
  }

  clear = () => this.change(this.selectedCards(), () => [], "no label");
  selectedCards = () => (this.request ? [] : [...this.grid.selected].map((tile) => tile.card));

  change(cards, labelsOf, what) {
    const changed = cards.filter((card) => String(labelsOf(card)) !== String(card.labels));
    const text = `${what} for ${changed.length === 1 ? changed[0].item : count(changed.length, "clip")}`;
    this.edits.make({ remove: marksOf(changed, (card) => card.labels), add: marksOf(changed, labelsOf), text });
  }

  /** To the next clip, which where labels are wanted is the next without one, and from the last to the next page. */
  advance() {
    const { tiles, selected } = this.grid;
    if (this.request || !selected.size) return;
    const last = tiles.findLastIndex((tile) => selected.has(tile));
    const wantsLabels = ["suggested", "unlabelled"].includes(this.query.view);
    const next = tiles.findIndex((tile, at) => at > last && !(wantsLabels && tile.card.labels.length));
    return next < 0 ? this.turn(1) : this.grid.select(next);
  }

  apply({ remove, add }) {
    const labels = new Map([...remove.map(([item]) => [item, []]), ...add]);
    for (const card of this.pages.flatMap(({ cards }) => cards).filter(({ item }) => labels.has(item))) {
      Object.assign(card, { labels: labels.get(card.item), guess: [], confidence: null });
    }
    this.redraw();
  }

  reveal({ remove, add }) {
    const [item] = add[0] ?? remove[0];
    const at = this.pages.findIndex(({ cards }) => cards.some((card) => card.item === item));
    this.request = null; // the page that was asked for would hide it
    this.grid.node.ariaBusy = false;
    if (at >= 0 && at !== this.at) this.goTo(at);
    if (at >= 0) this.grid.select(this.grid.cards.findIndex((card) => card.item === item));
  }

  saved = () => this.redraw();

  reload() {
    this.versions = null;
  }

  async update(state) {
    this.state = state;
    if (!this.pages.length && !this.request) await this.open(memory.get("query") ?? this.home).catch(() => this.open(this.home));
    this.grid.loadPreviews(this.grid.tiles.filter((tile) => tile.hasFailed));
    const versions = String([state.session, state.labels_version, state.model_version, state.findings_version]);
    const { cards } = this.grid;
    const fresh = versions !== this.versions && (await this.edits.unlessOvertaken(() => post("cards", cards.map(({ item }) => item))));
    if (fresh && cards[0] === this.grid.cards[0]) {
      this.versions = versions;
      for (const update of fresh.cards) this.refresh(cards.find(({ item }) => item === update.item), update);
    }
    this.redraw();
  }

  /** The guess that Enter would accept does not change under the user's finger. */
  refresh(card, update) {
    const isHeld = card === this.grid.current?.card && card.guess.length && String(card.labels) === String(update.labels);
    if (!isHeld) Object.assign(card, update);
  }

  redraw() {
    const { query, classes } = this;
    const found = query.like ? `Like ${query.like.split("/").at(-1)}` : `“${query.text}”`;
    const views = this.isSearching ? { ...VIEWS, search: { text: found.replace(/^(.{28}).+/, "$1…") } } : VIEWS;
    const choose = (view) => view !== "search" && this.open({ view, label: view === "suggested" ? null : query.label });
    showTabs(this.tabs, views, this.isSearching ? "search" : query.view, this.state.counts, choose);
    render(this.filter, [classes.names, query.label], () => [
      element("option", { value: "" }, "Any class"),
      ...classes.names.map((name) => element("option", { value: name, selected: name === query.label }, name)),
    ]);
    const more = this.pages[this.at]?.more ?? 0;
    this.back.disabled = !this.at;
    this.next.disabled = more <= 0 && this.at >= this.pages.length - 1;
    this.next.title = `${number(more)} more`;
    this.grid.show(new Set(this.edits.queue.flatMap(({ remove, add }) => [...remove, ...add].map(([item]) => item))));
    this.viewer.show(this.grid.current?.card);
    this.onChange();
  }
}
