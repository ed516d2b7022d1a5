// Draws the ethogram: the whole recording in small, a ruler, the spectrogram, the scored time, and a lane a class.

import { CLASS_KEYS } from "../classes.js";
import { clamp, clock, element } from "../dom.js";
import { isGuess, isSame } from "./scoring.js";
import { LONGEST_S, Spectrogram } from "./spectrogram.js";

const [GUTTER, MARGIN, OVERVIEW, RULER, SCORED] = [128, 12, 34, 24, 22]; // pixels
const THEME = ["paper", "ground", "well", "rule", "ink", "faint", "accent", "good", "screen"];

export class Ethogram {
  canvas = element("canvas", { tabindex: 0, role: "application", "aria-label": "Ethogram. Press ? for its keys." });
  node = element("div", { class: "ethogram" }, this.canvas);
  spectrogram = new Spectrogram(() => this.redraw());

  /** It draws the page's `media`, `scoring`, `view`, `selected`, `range`, `moment`, `dragged` and `opened`. */
  constructor(page) {
    this.page = page;
    new ResizeObserver(() => this.redraw()).observe(this.node);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
  }

  x = (time) => GUTTER + (this.width * (time - this.page.view.start)) / this.page.view.length;
  timeAt = (x) => this.page.view.start + ((x - GUTTER) / this.width) * this.page.view.length;
  shareAt = (x) => (x - GUTTER) / this.width;
  rowAt = (y) => this.rows?.find((row) => y >= row.top && y < row.top + row.height);

  redraw() {
    this.request ??= requestAnimationFrame(() => {
      this.request = null;
      if (this.page.scoring) this.draw();
    });
  }

  layOut() {
    const { media, classes, showsPictures } = this.page;
    const room = this.node.parentElement.clientHeight - 120 - OVERVIEW - RULER - SCORED;
    const lane = clamp(Math.floor((0.45 * room) / classes.names.length), 18, 32);
    const sound = showsPictures ? clamp(room / 6, 60, 120) : clamp(room - lane * Math.max(1, classes.names.length), 120, 520);
    const rows = [
      { kind: "overview", height: OVERVIEW },
      { kind: "ruler", height: RULER },
      ...(media.band_hz ? [{ kind: "sound", height: Math.floor(sound) }] : []),
      { kind: "scored", height: SCORED },
      ...classes.names.map((label) => ({ kind: "lane", label, height: lane })),
      ...(classes.names.length ? [] : [{ kind: "empty", height: 48 }]),
    ];
    let top = 0;
    this.rows = rows.map((row) => ({ ...row, top: (top += row.height) - row.height }));
    this.height = top + 6;
    this.width = Math.max(1, this.node.clientWidth - GUTTER - MARGIN);
  }

  draw() {
    this.layOut();
    const { canvas, page } = this;
    const pen = (this.pen = canvas.getContext("2d"));
    const size = [this.node.clientWidth, this.height].map((side) => Math.round(side * devicePixelRatio));
    if (String(size) !== String([canvas.width, canvas.height])) [canvas.width, canvas.height] = size;
    canvas.style.height = `${this.height}px`;
    this.colours = Object.fromEntries(THEME.map((name) => [name, resolved(canvas, name)]));
    pen.reset();
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `12px ${getComputedStyle(canvas).fontFamily}`;
    pen.textBaseline = "middle";
    this.drawNames();
    this.drawOverview(this.rows[0]);
    pen.beginPath();
    pen.rect(GUTTER, OVERVIEW, this.width, this.height - OVERVIEW - 6);
    pen.clip();
    this.drawGround();
    this.drawAbsences();
    for (const row of this.rows.filter(({ kind }) => kind === "sound")) this.drawSpectrogram(row);
    if (page.moment) this.drawBand(page.moment, 0);
    if (page.range) this.drawBand(page.range, 0.16);
    this.drawBouts();
    this.drawPlayhead(this.x(page.player.time));
  }

  fill(colour, left, top, width, height, alpha = 1) {
    Object.assign(this.pen, { fillStyle: colour, globalAlpha: alpha }).fillRect(left, top, width, height);
    this.pen.globalAlpha = 1;
  }

  text(text, left, middle, colour = this.colours.faint, align = "left") {
    Object.assign(this.pen, { fillStyle: colour, textAlign: align }).fillText(text, left, middle);
  }

  drawNames() {
    const { classes, media } = this.page;
    for (const { kind, label, top, height } of this.rows) {
      const middle = top + height / 2 + 1;
      if (kind === "overview") this.text("Whole file", MARGIN, middle + 2);
      if (kind === "scored") this.text("Scored", MARGIN, middle);
      for (const share of kind === "sound" ? [0, 0.5, 1] : []) {
        const hz = (700 + media.band_hz[0]) ** (1 - share) * (700 + media.band_hz[1]) ** share - 700; // on the mel scale
        this.text(`${Number((hz / 1000).toPrecision(2))} kHz`, GUTTER - 8, top + 8 + (1 - share) * (height - 16), undefined, "right");
      }
      if (kind !== "lane") continue;
      let name = label;
      while (this.pen.measureText(name).width > GUTTER - 38) name = `${name.slice(0, -2)}…`;
      this.text(CLASS_KEYS[classes.names.indexOf(label)]?.toUpperCase() ?? "", MARGIN, middle);
      this.text(name, MARGIN + 18, middle, this.colours.ink);
    }
  }

  drawOverview({ top, height }) {
    const { scoring, view, classes, player } = this.page;
    const x = (time) => GUTTER + (this.width * time) / view.duration;
    const [inner, thick] = [top + 10, height - 14];
    this.fill(this.colours.well, GUTTER, inner, this.width, thick);
    for (const { start, end } of scoring.scored) this.fill(this.colours.good, x(start), inner + thick - 3, Math.max(1, x(end) - x(start)), 3);
    const lane = (thick - 5) / Math.max(1, classes.names.length);
    for (const [bout, left, width] of thinned(scoring.bouts, x)) {
      this.fill(classes.colour(bout.label), left, inner + 1 + lane * classes.names.indexOf(bout.label), width, Math.max(1, lane));
    }
    this.fill(this.colours.ink, x(player.time) - 0.5, inner, 1, thick);
    Object.assign(this.pen, { strokeStyle: this.colours.accent, lineWidth: 1.5 }).beginPath();
    this.pen.roundRect(x(view.start) - 1, inner - 1.5, x(view.end) - x(view.start) + 2, thick + 3, 3);
    this.pen.stroke();
  }

  /** Time that nobody has scored is hatched: it is not background. */
  drawGround() {
    const { pen, colours, page } = this;
    const { top } = this.rows.find(({ kind }) => kind === "scored");
    const height = this.height - top;
    this.fill(colours.ground, GUTTER, top, this.width, height);
    Object.assign(pen, { strokeStyle: colours.rule, lineWidth: 1 }).beginPath();
    for (let left = GUTTER - height; left < GUTTER + this.width; left += 9) {
      pen.moveTo(left, top + height);
      pen.lineTo(left + height, top);
    }
    pen.stroke();
    for (const [, left, width] of this.inView(page.scoring.scored)) {
      this.fill(colours.paper, left, top, width, height);
      this.fill(colours.good, left, top + 8, width, SCORED - 15);
    }
    const { times, decimals } = page.view.ticks(this.width / 95);
    for (const left of times.map(this.x)) this.fill(colours.rule, Math.round(left), OVERVIEW + 6, 1, this.height);
    for (const time of times) this.text(clock(time, decimals), this.x(time) + 5, OVERVIEW + RULER / 2 + 1);
    for (const row of this.rows.slice(2)) this.fill(colours.rule, GUTTER, row.top + row.height - 1, this.width, 1);
    const last = this.rows.at(-1);
    if (last.kind === "empty") this.text("Press C to add a class", GUTTER + this.width / 2, last.top + last.height / 2, colours.ink, "center");
  }

  /** A track's individual is not always in the picture. */
  drawAbsences() {
    const { media } = this.page;
    const { top } = this.rows.find(({ kind }) => kind === "scored");
    const edges = [0, ...media.seen.flat(), media.end_s];
    const absences = edges.flatMap((start, at) => (at % 2 || edges[at + 1] <= start ? [] : { start, end: edges[at + 1] }));
    for (const [, left, width] of this.inView(absences)) {
      this.fill(this.colours.well, left, top, width, this.height);
      if (width > 130) this.text("Out of the picture", left + width / 2, top + SCORED / 2, undefined, "center");
    }
  }

  drawSpectrogram({ top, height }) {
    const { view, media } = this.page;
    this.fill(this.colours.screen, GUTTER, top, this.width, height);
    if (view.length > LONGEST_S) return this.text("Zoom in to see the spectrogram", GUTTER + this.width / 2, top + height / 2, "#aab2be", "center");
    const picture = this.spectrogram.of(media.item, view, this.width);
    if (picture) this.pen.drawImage(picture.image, this.x(picture.start), top, this.x(picture.end) - this.x(picture.start), height);
  }

  drawBand(span, shade) {
    for (const [, left, width] of this.inView([span])) {
      const top = OVERVIEW + RULER - 3;
      this.fill(this.colours.accent, left, top, width, this.height, shade);
      this.fill(this.colours.accent, left, top, width, 3);
      for (const edge of [left, left + width - 1.5]) this.fill(this.colours.accent, edge, top, 1.5, this.height);
    }
  }

  drawBouts() {
    const { scoring, selected, dragged, shownGuesses, openBouts } = this.page;
    const resting = [...this.inView(shownGuesses), ...this.inView(scoring.bouts)];
    const lanes = new Map(this.rows.map((row) => [row.label, row]));
    for (const [bout, ...place] of resting) {
      if (!isSame(bout, dragged?.old)) this.drawBout(bout, lanes.get(bout.label), ...place, false);
    }
    for (const bout of [...openBouts, dragged?.bout ?? selected].filter(Boolean)) {
      for (const [, ...place] of this.inView([bout])) this.drawBout(bout, lanes.get(bout.label), ...place, true);
    }
  }

  drawBout(bout, lane, left, width, isSelected) {
    if (!lane) return;
    const { pen } = this;
    const colour = this.page.classes.colour(bout.label);
    const inset = lane.height > 22 ? 5 : 3;
    const [top, height] = [lane.top + inset, lane.height - 2 * inset - 1];
    if (width < 4 && !isSelected) return this.fill(colour, left, top, width, height, isGuess(bout) ? 0.35 : 1);
    pen.beginPath();
    pen.roundRect(left + 0.5, top, Math.max(1, width - 1), height, 3);
    Object.assign(pen, { fillStyle: colour, globalAlpha: isGuess(bout) ? 0.18 : 1 }).fill();
    Object.assign(pen, { strokeStyle: isSelected ? this.colours.ink : colour, globalAlpha: 1, lineWidth: isSelected ? 2 : 1.25 });
    pen.setLineDash(isGuess(bout) ? [4, 3] : []);
    if (isSelected || isGuess(bout)) pen.stroke();
    pen.setLineDash([]);
  }

  drawPlayhead(left) {
    this.fill(this.colours.paper, left - 1.5, OVERVIEW + 4, 3, this.height, 0.7);
    this.fill(this.colours.ink, left - 0.75, OVERVIEW + 4, 1.5, this.height);
    this.pen.fill(new Path2D(`M${left - 5} ${OVERVIEW + 2}h10l-5 7z`));
  }

  inView(spans) {
    const { start, end } = this.page.view;
    const x = (time) => clamp(this.x(time), 0, 2 * GUTTER + this.width);
    return thinned(spans.filter((span) => span.end >= start && span.start <= end), x);
  }
}

/** [span, left, width] in pixels, without those that would only repaint a pixel: ten hours have many thousands. */
function* thinned(spans, x) {
  const painted = new Map();
  for (const span of spans) {
    const [left, right] = [x(span.start), x(span.end)];
    if (right <= painted.get(span.label)) continue;
    painted.set(span.label, Math.max(right, left + 1));
    yield [span, left, Math.max(1, right - left)];
  }
}

/** A colour of the theme, as light or dark has it now. */
function resolved(node, name) {
  node.style.color = `var(--${name})`;
  return getComputedStyle(node).color;
}
