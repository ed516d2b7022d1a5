// Puts the page together, and keeps it in step with the server.

import { RequestError, get, post } from "./api.js";
import { showBanners } from "./banners.js";
import { Classes } from "./classes.js";
import { byId, toast } from "./dom.js";
import { Edits } from "./edits.js";
import { Keys } from "./keys.js";
import { showScore } from "./score.js";

const [POLL_MS, BUSY_POLL_MS, HIDDEN_POLL_MS] = [700, 150, 5000];
const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";

let state = await get("state");
let timer;
let polls = 0;

const { Page } = await import(`./${state.mode}/page.js`);
const classes = new Classes((name, adds) => page.label(name, adds), poll);
const page = new Page(document.querySelector("main"), classes, () => keys.showHints());
const edits = (page.edits = new Edits(page, state.labels_file, poll));
const keys = new Keys([
  ...page.commands,
  { keys: ["c"], text: "Add a class", run: () => classes.ask({ onlyNew: true }) },
  { keys: ["z", "Ctrl+z"], text: "Undo", hint: "Undo", run: edits.undo },
  { keys: ["Shift+z", "Ctrl+Shift+z", "Ctrl+y"], text: "Redo", run: edits.redo },
  { keys: ["/"], text: "Search by words", run: () => byId("search").select() },
  { keys: ["?"], text: "Show these keys", hint: "All keys", run: () => keys.showAll() },
]);

function show(problem) {
  classes.show(state.classes);
  showScore(state);
  showBanners(state, problem || edits.failure || state.problem, poll);
}

async function poll() {
  const own = ++polls;
  clearTimeout(timer);
  try {
    const latest = await get("state");
    if (own !== polls) return;
    state = latest;
    show();
    await page.update(state);
  } catch (error) {
    if (!(error instanceof RequestError)) reportError(error);
    show(error.message);
  }
  if (own === polls) timer = setTimeout(poll, document.hidden ? HIDDEN_POLL_MS : state.learning ? BUSY_POLL_MS : POLL_MS);
}

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = isDark ? "light" : "dark"));
  page.redraw();
}

function wireSearch(search) {
  search.disabled = !state.knows_words;
  search.placeholder = state.knows_words ? "Search by words" : "No stream knows words. F finds similar ones.";
  search.addEventListener("keydown", (event) => {
    if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
    event.stopPropagation();
    if (event.key === "Enter" && search.value.trim()) page.search(search.value.trim());
    page.focus();
  });
}

document.title = `${state.store} · msf review`;
byId("store").textContent = state.store;
wireSearch(byId("search"));
byId("undo").onclick = edits.undo;
byId("redo").onclick = edits.redo;
byId("theme").onclick = switchTheme;
byId("show-keys").onclick = () => keys.showAll();
byId("new-class").onclick = () => classes.ask({ onlyNew: true });
byId("train").onclick = () => post("train").then(poll);
addEventListener("visibilitychange", poll);
addEventListener("unhandledrejection", (event) => {
  if (!(event.reason instanceof RequestError)) return;
  event.preventDefault();
  toast(event.reason.message);
});
addEventListener("click", ({ target, detail }) => {
  if (detail && target.closest("button") && !document.querySelector(":modal")) page.focus(); // so that Enter labels
});

show();
poll();
