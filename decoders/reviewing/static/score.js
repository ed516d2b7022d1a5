// The held-out score against the number of labels, and the button that trains a run.

import { address } from "./api.js";
import { byId, count, duration, element, percent, render, sentence, shape } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, BOTTOM] = [224, 100, 26, 16];

export function showScore({ mode, curve, learning, examining, run, classes, counts }) {
  const amount = mode === "clips" ? (value) => count(value, "label") : (value) => duration(Math.round(value));
  byId("learning").hidden = !learning;
  const waiting = examining && mode === "recordings" && classes.some((each) => each.count) ? "Working it out…" : WAITING[counts.unlabelled === 0 ? "nothing" : mode];
  render(byId("score"), curve.length ? curve : waiting, () => (curve.length ? summary(curve, amount, mode) : [element("p", {}, waiting)]));
  byId("train").disabled = run.busy || classes.filter((each) => each.count).length < (mode === "clips" ? 2 : 1);
  byId("train").textContent = run.busy ? "Training…" : "Train a run";
  byId("run").className = run.error && !run.busy ? "failing" : "";
  render(byId("run"), run, () => outcome(run));
}

const WAITING = {
  clips: "Label the suggested clips. Some are drawn at random as a test, and the score comes from those alone.",
  nothing: "No clip has the split “test”, so there is none here. A run is scored on held-out groups.",
  recordings: "Score a few suggested stretches. The score comes from time that the model has not seen.",
};

function summary(curve, amount, mode) {
  const { name, value, bounds, tested, is_random: isRandom } = curve.at(-1);
  const test = mode === "clips" ? count(tested, "test clip") : `${amount(tested)}${isRandom ? " of test files" : ", cross-validated"}`;
  const range = bounds ? `95 % interval: ${Math.round(100 * bounds[0])} to ${Math.round(100 * bounds[1])}` : "Too few groups for an interval";
  return [
    element("p", {}, element("strong", {}, percent(value)), " ", name),
    element("p", {}, range),
    element("p", {}, `On ${test}`),
    curve.length > 1 && chart(curve, amount),
  ];
}

function chart(curve, amount) {
  const last = curve.at(-1);
  const x = (point) => LEFT + ((WIDTH - LEFT - 3) * point.trained) / (last.trained || 1);
  const y = (share) => 4 + (HEIGHT - BOTTOM - 4) * (1 - share);
  const edge = (side) => curve.map((point) => `${x(point)},${y(point.bounds?.[side] ?? point.value)}`);
  const described = curve.map((point) => `${percent(point.value)} from ${amount(point.trained)}`).join("\n");
  return shape(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img" },
    shape("title", {}, described),
    ...[0, 0.5, 1].flatMap((share) => [
      shape("line", { class: "rule", x1: LEFT, x2: WIDTH, y1: y(share), y2: y(share) }),
      shape("text", { x: LEFT - 5, y: y(share) + 3, "text-anchor": "end" }, String(100 * share)),
    ]),
    shape("polygon", { class: "band", points: [...edge(1), ...edge(0).reverse()].join(" ") }),
    shape("polyline", { class: "line", points: curve.map((point) => `${x(point)},${y(point.value)}`).join(" ") }),
    shape("circle", { cx: x(last), cy: y(last.value), r: 3.5 }),
    shape("text", { x: LEFT, y: HEIGHT - 2 }, "0"),
    shape("text", { x: WIDTH, y: HEIGHT - 2, "text-anchor": "end" }, `${amount(last.trained)} to learn from`),
  );
}

function outcome(run) {
  if (run.busy) return ["You can go on labelling meanwhile."];
  if (run.error) return [sentence(run.error)];
  if (!run.path) return [];
  const score = run.score === null ? "with no held-out score" : `with a test ${run.score_name} of ${percent(run.score)}`;
  return [`Wrote ${run.path}, ${score}. `, element("a", { href: address("report"), target: "_blank" }, "Report")];
}
