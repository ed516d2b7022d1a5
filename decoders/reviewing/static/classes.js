// The classes: their keys and colours, their list in the sidebar, and the dialog that finds or adds one.

import { post } from "./api.js";
import { byId, element, number, render } from "./dom.js";

export const CLASS_KEYS = "1234567890qwertyuiop";
const COLOURS = [
  "#3f7fd9", "#e5832f", "#2fa37a", "#d9536f", "#9168d6", "#c9a21b",
  "#22a3b8", "#d16bbd", "#7fa632", "#a9744f", "#6672c4", "#7d8b99",
];
const SHOWN_CHOICES = 100;

export class Classes {
  names = [];

  /** `onChoose` gets the name of a class that is clicked, and `onChange` is called when the list has changed. */
  constructor(onChoose, onChange) {
    Object.assign(this, { onChoose, onChange });
  }

  ofKey = (key) => this.names[CLASS_KEYS.indexOf(key)];
  colour = (name) => COLOURS.at(this.names.indexOf(name) % COLOURS.length);
  swatch = (name) => element("span", { class: "swatch", "--colour": this.colour(name) });

  show(classes) {
    this.names = classes.map(({ name }) => name);
    render(byId("classes"), classes, () =>
      classes.map(({ name, count }, at) =>
        element(
          "li",
          {},
          element(
            "button",
            { class: "quiet", title: name, onclick: (event) => this.onChoose(name, event.shiftKey) },
            element("kbd", {}, CLASS_KEYS[at]?.toUpperCase()),
            this.swatch(name),
            element("span", { class: "clipped" }, name),
            count > 0 && element("span", { class: "count" }, number(count)),
          ),
          !count && element("button", { class: "quiet", "aria-label": `Remove ${name}`, onclick: () => this.remove(name) }, "×"),
        ),
      ),
    );
  }

  remove = (name) => post("classes", { name, remove: true }).then(this.onChange);

  /** Resolves to the name of a class, which may be new, or to null. */
  async ask({ onlyNew = false } = {}) {
    const typed = await this.openPicker(onlyNew);
    if (!typed || this.names.includes(typed)) return typed;
    const { name } = await post("classes", { name: typed });
    if (!this.names.includes(name)) this.names.push(name);
    this.onChange();
    return name;
  }

  openPicker(onlyNew) {
    const dialog = byId("picker");
    const input = dialog.querySelector("input");
    let [choices, active] = [[], 0];
    const list = () => {
      const typed = input.value.trim();
      const place = (name) => name.toLowerCase().indexOf(typed.toLowerCase());
      const matches = onlyNew ? [] : this.names.filter((name) => place(name) >= 0);
      choices = matches.sort((a, b) => place(a) - place(b) || (typed && a.length - b.length)).slice(0, SHOWN_CHOICES);
      if (typed && choices[0]?.toLowerCase() !== typed.toLowerCase()) choices.push(typed);
      active = (active + choices.length) % choices.length || 0;
      byId("choices").replaceChildren(
        ...choices.map((name, at) =>
          element(
            "li",
            { id: `choice-${at}`, role: "option", "aria-selected": String(at === active), onclick: () => dialog.close(name) },
            matches.includes(name) ? this.swatch(name) : element("span", { class: "count" }, "New class"),
            element("span", { class: "clipped" }, name),
          ),
        ),
      );
      input.setAttribute("aria-activedescendant", `choice-${active}`);
      byId(`choice-${active}`)?.scrollIntoView({ block: "nearest" });
    };
    input.value = dialog.returnValue = "";
    input.placeholder = onlyNew || !this.names.length ? "Name the class" : "Find a class, or name a new one";
    input.oninput = () => {
      active = 0;
      list();
    };
    input.onkeydown = (event) => {
      if (event.isComposing || !["Enter", "ArrowUp", "ArrowDown"].includes(event.key)) return;
      event.preventDefault();
      if (event.key === "Enter") return dialog.close(choices[active] ?? "");
      active += event.key === "ArrowUp" ? -1 : 1;
      list();
    };
    list();
    dialog.showModal();
    return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue || null)));
  }
}
