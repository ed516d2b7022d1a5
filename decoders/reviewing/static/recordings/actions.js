// What the keys do to the selected bout, the selected range, or the stretch that was suggested.

import { duration, toast } from "../dom.js";
import { isGuess, isSame } from "./scoring.js";

const NEAR_S = 1e-4;

/** Relabels the selected bout, or makes the selected range a bout, or starts or ends a bout at the playhead. */
export function label(page, name) {
  const { selected, range, opened, player } = page;
  if (!name) return;
  if (opened.has(name)) {
    const bout = page.openBouts.find((each) => each.label === name);
    opened.delete(name);
    page.place(bout);
    page.selectRange(null);
  } else if (selected) page.place({ ...selected, label: name, confidence: undefined }, selected);
  else if (range?.end > range?.start) page.place({ ...range, label: name });
  else opened.set(name, player.time);
  page.redraw();
}

export function acceptGuess(page) {
  page.place(page.selected, page.selected);
  const { start } = page.selected;
  const next = page.shownGuesses.find((guess) => guess.start >= start && guess.start < (page.moment?.end ?? Infinity));
  if (next) page.select(next, next.start);
  else page.selectRange(null);
}

/** Marks the range, or else the suggested stretch, as scored. From a suggestion it goes on to the next. */
export function markScored(page, { acceptsGuesses }) {
  const { range, moment, scoring, view } = page;
  const span = range ?? moment ?? { start: view.start, end: view.end };
  if (page.opened.size) return toast("A bout is still open. End it with its key first.");
  if (span.end - span.start < NEAR_S) return toast("The range is empty. Set its end with ].");
  page.edits.make(scoring.score(span, acceptsGuesses ? page.shownGuesses : []));
  page.selectRange(null);
  if (!range && !moment) toast(`Marked all that is in view as scored: ${duration(view.length)}. Z takes it back.`);
  if (span === moment && page.tour.query.view === "suggested") return page.step(1);
}

export function markUnscored(page) {
  const { range, moment, scoring, view } = page;
  page.edits.make(scoring.unscore(range ?? moment ?? { start: view.start, end: view.end }));
  page.selectRange(null);
}

export function remove(page) {
  const { selected, scoring } = page;
  if (isGuess(selected)) scoring.dismiss(selected);
  else page.edits.make(scoring.edit([selected], [], `deleting ${selected.label}`));
  page.selectRange(null);
}

export function split(page) {
  const { time } = page.player;
  const holds = (bout) => bout && bout.start < time && time < bout.end;
  const bout = [page.selected, ...page.scoring.bouts, ...page.shownGuesses].find(holds);
  const [edit, second] = (bout && page.scoring.split(bout, time)) || [];
  if (!edit) return toast("Move the playhead into a bout to split it there.");
  page.edits.make(edit);
  page.select(second);
}

/** Moves the `side` of the selected bout, or of the range, to the playhead. */
export function setEdge(page, side) {
  const { selected, range, player: { time } } = page;
  const span = { ...(selected ?? range ?? { start: time, end: time }), [side]: time };
  if (!selected) page.selectRange(span.start <= span.end ? span : { start: time, end: time });
  else if (span.start < span.end) page.place({ ...span, confidence: undefined }, selected);
  else toast("A bout must end after it starts.");
}

export function selectNeighbour(page, by) {
  const all = [...page.scoring.bouts, ...page.shownGuesses].sort((a, b) => a.start - b.start);
  const at = all.findIndex((bout) => isSame(bout, page.selected));
  const { time } = page.player;
  const next = at >= 0 ? all[at + by] : by > 0 ? all.find((bout) => bout.end > time) : all.findLast((bout) => bout.start < time);
  if (!next) return;
  if (next.end - next.start < page.view.length / 300) page.view.frame(next, 30 * (next.end - next.start));
  page.select(next, next.start);
}

/** Plays up to the end of the range or the suggested stretch, if the playhead is in it. `again` starts from its start. */
export function togglePlay(page, again = false) {
  const { player } = page;
  const span = again ? (page.selected ?? page.range ?? page.moment) : page.moment;
  if (player.isPlaying && !again) return player.pause();
  if (again && span) player.seek(span.start);
  if (!again) page.selected = null; // so that a class's key now starts a bout
  player.play(span && player.time >= span.start && player.time < span.end - 0.01 ? { until: span.end } : {});
}
