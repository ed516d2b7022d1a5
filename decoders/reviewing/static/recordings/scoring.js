// One recording's bouts, scored stretches and guesses, and the edits that change them.
// Each is {label, start, end}. A stretch has the label "", and a guess has a confidence.

const overlap = (a, b) => Math.min(a.end, b.end) - Math.max(a.start, b.start);
const byStart = (a, b) => a.start - b.start || a.end - b.end;
const keyOf = ({ label, start, end }) => `${start} ${end} ${label}`;
export const isSame = (a, b) => Boolean(a && b) && keyOf(a) === keyOf(b);
export const isGuess = (bout) => bout.confidence !== undefined;

/** In order, with those that overlap or touch joined. */
function union(spans) {
  const joined = [];
  for (const { start, end } of spans.toSorted(byStart)) {
    const last = joined.at(-1);
    if (last && start <= last.end) last.end = Math.max(last.end, end);
    else joined.push({ start, end });
  }
  return joined;
}

/** Of spans that are in order and apart, those that overlap `span`. */
function within(spans, span) {
  let [low, high] = [0, spans.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (spans[middle].end > span.start) high = middle;
    else low = middle + 1;
  }
  while (high < spans.length && spans[high].start < span.end) high++;
  return spans.slice(low, high);
}

/** What is left of `span` outside the holes, which are in order and apart. */
function without(span, holes) {
  const edges = [span.start, ...within(holes, span).flatMap(({ start, end }) => [start, end]), span.end];
  const parts = edges.flatMap((start, at) => (at % 2 ? [] : [{ ...span, start, end: edges[at + 1] }]));
  return parts.filter(({ start, end }) => start < end);
}

export class Scoring {
  allGuesses = [];
  dismissed = [];

  constructor(item, duration) {
    Object.assign(this, { item, duration });
  }

  setMarks(rows) {
    this.marks = new Map(rows.map(([label, start, end]) => ({ label, start, end })).map((mark) => [keyOf(mark), mark]));
    this.sort();
  }

  setGuesses(rows) {
    this.allGuesses = rows.map(([label, start, end, confidence]) => ({ label, start, end: Math.min(end, this.duration), confidence }));
    this.sort();
  }

  dismiss(guess) {
    this.dismissed.push(guess);
    this.sort();
  }

  apply({ remove, add }) {
    const own = (rows) => rows.filter(([item]) => item === this.item).map(([, [label = ""], start, end]) => ({ label, start, end }));
    for (const mark of own(remove)) this.marks.delete(keyOf(mark));
    for (const mark of own(add)) this.marks.set(keyOf(mark), mark);
    this.sort();
  }

  /** Guesses are shown only where nobody has spoken: not in scored time, and not over a label that rules them out. */
  sort() {
    const marks = [...this.marks.values()].sort(byStart);
    this.bouts = marks.filter((mark) => mark.label);
    this.stretches = marks.filter((mark) => !mark.label);
    this.scored = union(this.stretches);
    const labelled = union(this.bouts);
    const taken = new Map([...Map.groupBy([...this.bouts, ...this.dismissed], (bout) => bout.label)].map(([label, some]) => [label, union(some)]));
    const length = (spans) => spans.reduce((sum, { start, end }) => sum + end - start, 0);
    const classesOverlap = length(this.bouts) > 1.05 * length(labelled);
    const isCovered = (guess) => within(labelled, guess).reduce((sum, span) => sum + overlap(span, guess), 0) > (guess.end - guess.start) / 2;
    this.guesses = this.allGuesses
      .flatMap((guess) => without(guess, this.scored).map((part) => ({ ...part, isCut: !isSame(part, guess) })))
      .filter((guess) => !within(taken.get(guess.label) ?? [], guess).length && (classesOverlap || !isCovered(guess)))
      .sort(byStart);
  }

  edit(remove, add, text) {
    const rows = (marks) => marks.map(({ label, start, end }) => [this.item, label ? [label] : [], start, end]);
    const only = (some, others) => some.filter((mark) => !others.some((other) => isSame(mark, other)));
    return { remove: rows(only(remove, add)), add: rows(only(add, remove)), text };
  }

  /** Within the recording, and to a tenth of a millisecond. A time that a mark has already stays as it is. */
  fitted({ label, start, end }) {
    const fit = (time) => Math.min(this.duration, Math.max(0, Number(time.toFixed(Number(time.toFixed(6)) === time ? 6 : 4))));
    return { label, start: fit(start), end: fit(end) };
  }

  /** The bout as it is once it has joined those of its class that it overlaps, and those. `old` is left out. */
  joined(bout, old) {
    const touches = (other) => overlap(other, bout) > 0 || (bout.isCut && overlap(other, bout) === 0);
    const others = this.bouts.filter((other) => other.label === bout.label && !isSame(other, old) && touches(other));
    return [this.fitted({ label: bout.label, ...union([bout, ...others])[0] }), others];
  }

  /** `old` is the bout or guess that it replaces, if any. Returns the edit and the new bout. */
  place(bout, old, text) {
    const [placed, others] = this.joined(bout, old);
    if (old && isGuess(old) && !isSame(old, bout)) this.dismissed.push(old);
    if (placed.start >= placed.end) return [this.edit([], []), old];
    return [this.edit([...(old && !isGuess(old) ? [old] : []), ...others], [placed], text), placed];
  }

  split(bout, time) {
    const parts = [{ ...bout, end: time }, { ...bout, start: time }].map((part) => this.fitted(part));
    return parts.every(({ start, end }) => start < end) && [this.edit(isGuess(bout) ? [] : [bout], parts, `splitting ${bout.label}`), parts[1]];
  }

  /** Marks a span as scored. Those of `guesses` that lie in it become bouts, as far as they do. */
  score(span, guesses) {
    const touching = this.stretches.filter((stretch) => overlap(stretch, span) >= 0);
    const [remove, add] = [new Set(touching), [this.fitted({ label: "", ...union([span, ...touching])[0] })]];
    for (const guess of guesses.filter((each) => overlap(each, span) > 0)) {
      const [bout, others] = this.joined({ ...guess, start: Math.max(guess.start, span.start), end: Math.min(guess.end, span.end) });
      for (const other of others) remove.add(other);
      if (bout.start < bout.end) add.push(bout);
    }
    return this.edit([...remove], add, "marking a stretch as scored");
  }

  unscore(span) {
    const touched = this.stretches.filter((stretch) => overlap(stretch, span) > 0);
    const left = touched.flatMap((stretch) => without(stretch, [span])).map((part) => this.fitted(part));
    return this.edit(touched, left.filter(({ start, end }) => start < end), "marking a stretch as not scored");
  }
}
