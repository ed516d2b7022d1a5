// Edits go to the server one at a time and in order, and wait while it is away.
// An edit is {remove, add, text}, and a mark is [item, labels] or [item, labels, start, end].

import { post, sleep } from "./api.js";
import { byId, memory, toast } from "./dom.js";

const KEPT = 200;
const RETRY_MS = 700;

export class Edits {
  queue = [];
  made = 0; // rises with each edit, so that an answer which was asked for before one can be told
  failure = "";
  done = memory.get("done") ?? [];
  undone = memory.get("undone") ?? [];

  /** `page` shows the edits: it has apply(edit), reveal(edit), saved(edit, answer) and reload(). */
  constructor(page, fileName, onChange) {
    Object.assign(this, { page, fileName, onChange });
    addEventListener("beforeunload", (event) => this.queue.length && event.preventDefault());
    this.show();
  }

  make(edit) {
    if (!edit.remove.length && !edit.add.length) return;
    this.done = [...this.done.slice(-KEPT), edit];
    this.undone = [];
    this.send(edit);
  }

  undo = () => this.reverse(this.done, this.undone, "Undid");
  redo = () => this.reverse(this.undone, this.done, "Redid");

  reverse(from, to, verb) {
    const edit = from.pop();
    if (!edit) return;
    const reversed = { remove: edit.add, add: edit.remove, text: edit.text };
    to.push(reversed);
    this.send(reversed);
    this.page.reveal(reversed);
    toast(`${verb}: ${edit.text}`);
  }

  send(edit) {
    this.made++;
    this.queue.push(edit);
    if (this.queue.length === 1) this.draining = this.drain();
    this.page.apply(edit);
    this.show();
  }

  async drain() {
    while (this.queue.length) {
      const edit = this.queue[0];
      try {
        const answer = await post("edit", edit);
        this.queue.shift();
        this.failure = "";
        this.page.saved(edit, answer);
      } catch (error) {
        if (error.status >= 400 && error.status < 500 && error.status !== 403) this.giveUp(edit, error);
        else {
          this.failure = error.message;
          this.show();
          await sleep(RETRY_MS);
        }
      }
      this.show();
    }
    this.onChange();
  }

  giveUp(edit, error) {
    this.queue.shift();
    this.failure = "";
    this.done = this.done.filter((other) => other !== edit);
    this.undone = this.undone.filter((other) => other !== edit);
    toast(error.message);
    this.page.reload();
  }

  whenSaved = () => this.draining;

  /** The answer to a request for labels, or null if edits have overtaken it. */
  async unlessOvertaken(ask) {
    if (this.queue.length) return null;
    const made = this.made;
    const answer = await ask();
    return made === this.made ? answer : null;
  }

  show() {
    const waiting = this.queue.length;
    const status = byId("saved");
    status.className = this.failure ? "failing" : waiting ? "saving" : "";
    status.textContent = this.failure ? `${waiting} not saved yet` : waiting ? "Saving…" : `Saved in ${this.fileName}`;
    byId("undo").disabled = !this.done.length;
    byId("redo").disabled = !this.undone.length;
    if (!waiting) for (const name of ["done", "undone"]) memory.set(name, this[name]);
  }
}
