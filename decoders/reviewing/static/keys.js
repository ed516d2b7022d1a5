// One table of commands serves the keyboard, the hints at the bottom, and the list of keys.
// A command is {keys, text, run}, and perhaps {shown} for its keys, {when}, {hint} and {repeats}.

import { CLASS_KEYS } from "./classes.js";
import { byId, element, render } from "./dom.js";

const SYMBOLS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc", Delete: "Del" };

const spell = (key) => key.replace(/\w+$/, (name) => SYMBOLS[name] ?? name.replace(/^\w$/, name.toUpperCase()));
const shownKeys = (command) => command.shown ?? [spell(command.keys[0])];
const run = (command, name) => command.run(name.replace(/^Shift\+/, ""), name.startsWith("Shift+"));
const applies = (command) => command.when?.() ?? true;

/** Such as "Shift+z". Digits go by their place, since Shift and other layouts give them other characters. */
function nameOf(event) {
  const digit = /^Digit(\d)$/.exec(event.code)?.[1];
  const isCommand = "/?[]+-<>".includes(event.key) && (event.shiftKey || event.altKey);
  if (digit && !isCommand) return (event.shiftKey ? "Shift+" : "") + digit;
  if (/^[^a-z ]$/i.test(event.key)) return event.key;
  const key = event.key === " " ? "Space" : event.key.replace(/^\w$/, (letter) => letter.toLowerCase());
  return (event.ctrlKey || event.metaKey ? "Ctrl+" : "") + (event.shiftKey ? "Shift+" : "") + key;
}

/** Of the shortcuts, the page takes only some with Ctrl and a letter. Alt or AltGr may be how a bracket is typed. */
function isForBrowser({ key, altKey, ctrlKey, metaKey }) {
  return altKey ? !/^[^\w]$/.test(key) : (ctrlKey || metaKey) && !/^[a-z]$/i.test(key);
}

export class Keys {
  constructor(commands) {
    this.commands = commands;
    addEventListener("keydown", (event) => this.press(event));
  }

  press(event) {
    const { target } = event;
    if (isForBrowser(event) || target.closest("input, select, #keys, #picker")) return;
    if (target.closest("button, a") && ["Enter", " "].includes(event.key)) return;
    const name = nameOf(event);
    const command = this.commands.find((each) => each.keys.includes(name) && applies(each));
    if (!command) return;
    event.preventDefault();
    if (!event.repeat || command.repeats) run(command, name); // a key that is held must not label what nobody saw
  }

  showHints() {
    const hinted = this.commands.filter((command) => command.hint && applies(command));
    render(byId("hints"), hinted.map((command) => command.hint), () =>
      hinted.map((command) =>
        element(
          "button",
          { class: "quiet", title: command.text, tabindex: -1, onclick: () => run(command, command.keys[0]) },
          element("kbd", {}, shownKeys(command)[0]),
          command.hint,
        ),
      ),
    );
  }

  showAll() {
    const rows = this.commands.filter((command) => command.text).map((command) => {
      const keys = shownKeys(command).map((key) => element("kbd", {}, key));
      return element("div", {}, element("dt", {}, ...keys), element("dd", {}, command.text));
    });
    byId("keys").querySelector("dl").replaceChildren(...rows);
    byId("keys").showModal();
  }
}

export const classKeys = (prefix = "") => [...CLASS_KEYS].map((key) => prefix + key);
