// The row of views above the work.

import { element, number, render } from "./dom.js";

/** `views` has {text, about} by name. */
export function showTabs(node, views, current, counts, onChoose) {
  render(node, [views, current, counts], () =>
    Object.entries(views).map(([name, { text, about }]) =>
      element(
        "button",
        { class: "quiet", title: about, "aria-pressed": String(name === current), onclick: () => onChoose(name) },
        text,
        counts[name] > 0 && element("span", { class: "count" }, number(counts[name])),
      ),
    ),
  );
}

export const REASONS = {
  random: { text: "Test", about: "Drawn at random for the score. The guess is hidden, so that it cannot sway you." },
  varied: { text: "Varied", about: "It stands for much of the footage." },
  uncertain: { text: "Uncertain", about: "The model hesitates here." },
  rare: { text: "Rare", about: "It may be of a class with few labels." },
  unfamiliar: { text: "Unfamiliar", about: "It is unlike anything that has a label." },
};
