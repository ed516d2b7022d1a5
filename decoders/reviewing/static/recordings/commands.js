// The keys of the page for recordings.

import { toast } from "../dom.js";
import { classKeys } from "../keys.js";
import { speedCommand } from "../player/transport.js";
import * as actions from "./actions.js";
import { isGuess } from "./scoring.js";

const SIDEWAYS = ["ArrowLeft", "ArrowRight"];
const direction = (key) => (["ArrowLeft", "ArrowUp", "PageUp"].includes(key) ? -1 : 1);

export function commandsOf(page) {
  const { player, classes } = page;
  const skip = (share) => (key) => player.seek(player.time + direction(key) * share * page.view.length);
  const step = (key) => (page.showsPictures ? player.step(direction(key)) : skip(0.002)(key));
  const zoom = (factor) => () => {
    page.view.zoom(factor, player.time);
    page.redraw();
  };
  const toggleGuesses = () => {
    page.hidesGuesses = !page.hidesGuesses;
    page.selectRange(page.range);
  };
  const escape = () => {
    if (!page.opened.size && !page.selected && !page.range) page.moment = null;
    page.opened.clear();
    page.selectRange(null);
  };
  const hasSpan = () => Boolean(page.range ?? page.moment);
  const hasGuess = () => Boolean(page.selected && isGuess(page.selected));
  const commands = [
    { keys: ["Space"], text: "Play or pause", run: () => actions.togglePlay(page) },
    { keys: ["Shift+Space"], text: "Play the selection from its start", run: () => actions.togglePlay(page, true) },
    speedCommand(player),
    { keys: SIDEWAYS, shown: ["←", "→"], text: "A frame back or on", repeats: true, run: step },
    { keys: SIDEWAYS.map((key) => `Shift+${key}`), shown: ["Shift+← →"], text: "A twentieth of the view back or on", repeats: true, run: skip(0.05) },
    { keys: ["+", "="], text: "Zoom in, as the wheel does", repeats: true, run: zoom(0.5) },
    { keys: ["-"], text: "Zoom out", repeats: true, run: zoom(2) },
    { keys: ["h"], text: "Show the whole recording", run: zoom(Infinity) },
    { keys: ["n"], text: "Go to the next suggestion, doubt or match", run: () => page.step(1) },
    { keys: ["b"], text: "Go back to the one before", run: () => page.step(-1) },
    { keys: ["d"], text: "Go to the next doubted label", run: () => (page.tour.query.view === "doubted" ? page.step(1) : page.startTour({ view: "doubted" })) },
    { keys: ["v"], text: "Go back to the suggestions", run: () => page.startTour({ view: "suggested" }) },
    { keys: ["PageDown", "PageUp"], shown: ["PgUp", "PgDn"], text: "The recording before, or the next", run: (key) => page.openNeighbour(direction(key)) },
    { keys: classKeys(), shown: ["1–0", "Q–P"], text: "Start or end a bout of that class; or give it to the selection", run: (key) => page.label(classes.ofKey(key)) },
    { keys: ["Enter"], text: "Accept the selected guess", hint: "Accept", when: hasGuess, run: () => actions.acceptGuess(page) },
    { keys: ["Enter"], text: "Accept the guesses in the range or suggestion, and mark it as scored", hint: "Accept all, mark scored", when: () => hasSpan() && !hasGuess(), run: () => actions.markScored(page, { acceptsGuesses: true }) },
    { keys: ["Enter"], run: () => toast("Select a guess or a range first, or press N for a stretch to score.") },
    { keys: ["m"], text: "Mark the range, suggestion or view as scored, without its guesses", hint: "Mark scored", run: () => actions.markScored(page, { acceptsGuesses: false }) },
    { keys: ["Shift+m"], text: "Mark it as not scored", run: () => actions.markUnscored(page) },
    { keys: ["l"], text: "As a class's key, by its name", hint: "Label by name", run: async () => page.label(await classes.ask()) },
    { keys: ["ArrowDown", "ArrowUp"], shown: ["↓", "↑"], text: "Select the next bout, or the one before", hint: "Next bout", repeats: true, run: (key) => actions.selectNeighbour(page, direction(key)) },
    { keys: ["["], text: "Start the selected bout, or a range, at the playhead", hint: "Start here", run: () => actions.setEdge(page, "start") },
    { keys: ["]"], text: "End it at the playhead", hint: "End here", run: () => actions.setEdge(page, "end") },
    { keys: ["s"], text: "Split the bout at the playhead", run: () => actions.split(page) },
    { keys: ["Delete", "Backspace"], text: "Delete the bout, or dismiss the guess", hint: "Delete", when: () => Boolean(page.selected), run: () => actions.remove(page) },
    { keys: ["f"], text: "Find moments like the selection", when: () => Boolean(page.selected ?? page.range), run: () => page.findSimilar() },
    { keys: ["g"], text: "Hide or show the guesses", run: toggleGuesses },
    { keys: ["Escape"], text: "Select nothing", run: escape },
  ];
  return commands.map((command) => ({ ...command, when: () => Boolean(page.scoring) && (command.when?.() ?? true) }));
}
