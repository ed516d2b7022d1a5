// What needs attention, above the work.

import { post } from "./api.js";
import { byId, count, element, memory, render, sentence } from "./dom.js";

const banner = (text, buttons = {}) =>
  element(
    "div",
    {},
    element("p", {}, sentence(text)),
    ...Object.entries(buttons).map(([name, onclick]) => element("button", { onclick }, name)),
  );

export function showBanners(state, problem, onChange) {
  const notice = state.notice?.id === memory.get("dismissed") ? null : state.notice;
  const answer = (restore) => () => post("restore", restore).then(onChange);
  const dismiss = () => {
    memory.set("dismissed", notice.id);
    onChange();
  };
  const lacking = `${state.labels_file} lacks this page's latest edits of ${count(state.offered, state.mode.slice(0, -1))}.`;
  render(byId("banners"), [problem, notice, state.offered], () => [
    problem && banner(problem),
    notice && banner(notice.text, { OK: dismiss }),
    state.offered > 0 &&
      banner(`${lacking} A spreadsheet may have saved an older copy.`, { "Put them back": answer(true), "Leave them out": answer(false) }),
  ]);
}
