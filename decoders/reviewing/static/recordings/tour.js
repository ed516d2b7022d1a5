// The moments to look at, one after another: suggested stretches, doubted labels, or what a search has found.

import { post } from "../api.js";
import { REASONS } from "../tabs.js";

export const VIEWS = {
  suggested: { text: "Suggested", about: "The stretches most worth scoring next", empty: "No stretch is left to suggest." },
  doubted: { text: "Doubted", about: "Scored time that the other labels speak against", empty: "No further label looks wrong." },
};

export class Tour {
  moments = [];
  at = -1;

  /** `query` is {view}, with {text} or {like} for a search. */
  constructor(query) {
    this.query = query;
  }

  /** The next or the previous moment, as {item, start_s, end_s, reason}; nothing at either end. */
  async step(by) {
    if (this.isAsking) return undefined;
    if (this.at + by === this.moments.length) {
      this.isAsking = true;
      const answer = await post("moments", { ...this.query, skip: this.moments }).finally(() => (this.isAsking = false));
      this.moments.push(...answer.moments);
    }
    return this.moments[this.at + by] ? this.moments[(this.at += by)] : null;
  }

  /** Why a moment is shown. */
  about({ reason }) {
    if (this.query.view === "doubted") return `Doubted: the model sees ${reason} here.`;
    return REASONS[reason] ? `${REASONS[reason].text}: ${REASONS[reason].about.replace(/^./, (first) => first.toLowerCase())}` : `Match ${this.at + 1}`;
  }
}
