// What the mouse, a pen or a finger does on the ethogram.

import { clamp } from "../dom.js";
import { isGuess } from "./scoring.js";

const [EDGE_PX, DRAG_PX] = [6, 3];

export function followPointer(page, ethogram) {
  const { canvas } = ethogram;
  const timeOf = (event) => clamp(ethogram.timeAt(event.offsetX), 0, page.view.duration);
  const between = (a, b) => ({ start: Math.min(a, b), end: Math.max(a, b) });

  /** The bout or guess under the pointer, and which part of it: start, end or body. */
  function target(event) {
    const row = ethogram.rowAt(event.offsetY);
    const x = event.offsetX;
    const distance = (bout) => Math.max(ethogram.x(bout.start) - x, x - ethogram.x(bout.end), 0);
    const near = [...page.scoring.bouts, ...page.shownGuesses].filter((bout) => bout.label === row?.label && distance(bout) <= EDGE_PX / 2);
    const [bout] = near.sort((a, b) => distance(a) - distance(b));
    if (!bout) return { row };
    const [left, right] = [ethogram.x(bout.start), ethogram.x(bout.end)];
    const reach = Math.min(EDGE_PX, (right - left) / 3);
    return { row, bout, part: x < left + reach ? "start" : x > right - reach ? "end" : "body" };
  }

  /** A gesture has what a click does, what a drag does, and what its end does. */
  function gestureFor(event) {
    const { row, bout, part } = target(event);
    const from = timeOf(event);
    const seek = (at) => page.player.seek(timeOf(at));
    const showDragged = (changed, time) => {
      page.dragged = { old: bout, bout: changed };
      page.player.seek(time);
    };
    const drop = () => page.place(page.dragged.bout, bout);
    if (row?.kind === "overview") {
      const jump = (at) => {
        const time = ethogram.shareAt(at.offsetX) * page.view.duration;
        page.view.set(time - page.view.length / 2);
        page.player.seek(time);
      };
      return { click: jump, drag: jump };
    }
    if (!row || row.kind === "ruler") return { click: seek, drag: seek };
    if (bout) {
      const drag = (at) => {
        const time = timeOf(at);
        const by = clamp(time - from, -bout.start, page.view.duration - bout.end);
        const span = part === "body" ? { start: bout.start + by, end: bout.end + by } : between(time, part === "start" ? bout.end : bout.start);
        showDragged({ label: bout.label, ...span }, part === "body" ? span.start : time);
      };
      return { click: () => page.select(bout, from), drag, drop };
    }
    const click = () => {
      const stretch = row.kind === "scored" && page.scoring.scored.find(({ start, end }) => start <= from && from <= end);
      page.selectRange(stretch ? { ...stretch } : null, from);
    };
    if (row.kind === "lane") return { click, drop, drag: (at) => showDragged({ label: row.label, ...between(from, timeOf(at)) }, timeOf(at)) };
    return { click, drag: (at) => page.selectRange(between(from, timeOf(at)), timeOf(at)) };
  }

  let gesture = null;
  canvas.onpointerdown = (event) => {
    if (event.button || !page.scoring || ethogram.shareAt(event.offsetX) < -0.005) return;
    canvas.setPointerCapture(event.pointerId);
    gesture = { ...gestureFor(event), x: event.offsetX };
  };
  canvas.onpointermove = (event) => {
    if (!page.scoring) return;
    if (gesture && (gesture.isDrag ||= Math.abs(event.offsetX - gesture.x) > DRAG_PX)) gesture.drag(event);
    if (gesture) return;
    const { row, part } = target(event);
    const plain = { overview: "pointer", ruler: "pointer", lane: "crosshair" }[row?.kind] ?? "text";
    canvas.style.cursor = ethogram.shareAt(event.offsetX) < 0 ? "" : part === "body" ? "grab" : part ? "ew-resize" : plain;
  };
  canvas.onpointerup = (event) => (gesture?.isDrag ? gesture.drop?.() : gesture?.click(event));
  canvas.onlostpointercapture = () => {
    gesture = page.dragged = null;
    page.redraw();
  };
  canvas.ondblclick = (event) => {
    const { bout } = target(event);
    if (bout && isGuess(bout)) page.place(bout, bout);
  };
  const wheel = (event) => {
    if (!page.scoring || ethogram.shareAt(event.offsetX) < 0) return; // over the names, it scrolls the lanes
    event.preventDefault();
    const { view } = page;
    const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (sideways) view.set(view.start + ((event.deltaX || event.deltaY) / ethogram.width) * view.length);
    else view.zoom(Math.exp(event.deltaY * (event.ctrlKey ? 0.01 : 0.003)), timeOf(event));
    page.redraw();
  };
  canvas.addEventListener("wheel", wheel, { passive: false });
}
