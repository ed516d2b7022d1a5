// As many tiles as fit without scrolling, and which of them are selected.

import { clamp, element } from "../dom.js";
import { Player } from "../player/player.js";
import { Tile, showVerdict } from "./tile.js";

const [TILE_WIDTH, TILE_HEIGHT, GAP] = [210, 205, 12]; // at least, in pixels
const isCalm = matchMedia("(prefers-reduced-motion: reduce)");

export class Grid {
  node = element("div", { class: "grid", role: "listbox", "aria-label": "Clips", "aria-multiselectable": "true", tabindex: 0 });
  tiles = [];
  selected = new Set();
  at = 0;
  isMuted = false;
  listener = new Player(null, () => this.showPlayhead());

  constructor(classes, { onSelect, onOpen }) {
    Object.assign(this, { classes, onSelect, onOpen });
    const animate = (now) => {
      const moving = document.querySelector(":modal") ? [] : isCalm.matches ? this.selected : this.tiles;
      for (const tile of moving) tile.animate(now);
      requestAnimationFrame(animate);
    };
    requestAnimationFrame(animate);
    new ResizeObserver(() => this.layOut()).observe(this.node);
  }

  get current() {
    return this.tiles[this.at];
  }

  get cards() {
    return this.tiles.map((tile) => tile.card);
  }

  /** [columns, rows] */
  get room() {
    const fit = (length, least) => Math.max(1, Math.floor((length + GAP) / (least + GAP)));
    return [Math.min(8, fit(this.node.clientWidth, TILE_WIDTH)), Math.min(5, fit(this.node.clientHeight, TILE_HEIGHT))];
  }

  /** If the window shrinks, the tiles do, until the next page. */
  layOut() {
    let [columns, rows] = this.room;
    while (columns * rows < this.tiles.length) {
      if (this.node.clientWidth / columns > this.node.clientHeight / rows) columns++;
      else rows++;
    }
    this.columns = columns;
    this.node.style.setProperty("--columns", columns);
    this.node.style.setProperty("--rows", rows);
  }

  fill(cards, emptyText) {
    this.tiles = cards.map(
      (card, at) => new Tile(card, { onclick: (event) => this.click(at, event), ondblclick: this.onOpen }),
    );
    this.node.replaceChildren(...(cards.length ? this.tiles.map((tile) => tile.node) : [element("p", { class: "empty" }, emptyText)]));
    this.layOut();
    this.loadPreviews(this.tiles);
    this.select(0);
  }

  loadPreviews(tiles) {
    for (const whole of [false, true]) for (const tile of tiles) tile.load(whole);
  }

  click(at, event) {
    if (!event.ctrlKey && !event.metaKey) return this.select(at, event.shiftKey);
    this.at = this.anchor = at;
    if (!this.selected.delete(this.current)) this.selected.add(this.current);
    this.onSelect();
  }

  move(key, extend) {
    const by = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -this.columns, ArrowDown: this.columns }[key];
    if (this.tiles[this.at + by]) this.select(this.at + by, extend);
    this.node.focus();
  }

  /** With `extend`, all from the last plain selection up to there. */
  select(at, extend = false) {
    this.at = clamp(at, 0, Math.max(0, this.tiles.length - 1));
    if (!extend) this.anchor = this.at;
    this.selected = new Set(this.tiles.slice(Math.min(this.at, this.anchor), Math.max(this.at, this.anchor) + 1));
    this.listen();
    this.onSelect();
  }

  selectAll() {
    this.selected = new Set(this.tiles);
    this.onSelect();
  }

  /** A sound plays once when it is selected. */
  listen() {
    const card = this.current?.card;
    const mayPlay = !this.isMuted && navigator.userActivation?.hasBeenActive !== false && !document.querySelector(".viewer[open]");
    if (!card?.band_hz || card.pictures || !mayPlay) return this.listener.pause();
    this.listener.open(card);
    this.listener.play();
  }

  showPlayhead() {
    const { isPlaying, media, time } = this.listener;
    for (const { card, playhead, length } of this.tiles) {
      playhead.hidden = !isPlaying || card !== media;
      playhead.style.setProperty("--played", (time - card.start_s) / length);
    }
  }

  show(unsaved) {
    for (const tile of this.tiles) {
      tile.node.ariaSelected = this.selected.has(tile);
      tile.node.classList.toggle("unsaved", unsaved.has(tile.card.item));
      showVerdict(tile.verdict, tile.card, this.classes);
    }
    this.node.setAttribute("aria-activedescendant", this.current?.node.id ?? "");
  }
}
