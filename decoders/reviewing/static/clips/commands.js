// The keys of the page for clips.

import { classKeys } from "../keys.js";
import { speedCommand } from "../player/transport.js";

const ARROWS = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"];
const shifted = (keys) => keys.map((key) => `Shift+${key}`);

export function commandsOf(page) {
  const { grid, viewer, classes } = page;
  const hasClips = () => grid.tiles.length > 0;
  const isViewing = () => viewer.node.open;
  const label = (key, adds) => classes.ofKey(key) && page.label(classes.ofKey(key), adds);
  const ask = async (_, adds) => page.label(await classes.ask(), adds);
  const mute = () => {
    grid.isMuted = !grid.isMuted;
    grid.listen();
  };
  return [
    { keys: ["Enter"], text: "Accept the guess, and go on", hint: "Accept", when: () => hasClips() && classes.names.length > 1, run: () => page.accept() },
    { keys: ["Shift+Enter"], text: "Accept the guesses of all unlabelled clips on the page", when: () => hasClips() && !isViewing(), run: () => page.acceptAll() },
    { keys: classKeys(), shown: ["1–0", "Q–P"], text: "Label with the class that has this key", when: hasClips, run: label },
    { keys: classKeys("Shift+"), shown: ["Shift+1"], text: "Add that class as a further label, or take it away", when: hasClips, run: label },
    { keys: ["l", "Shift+l"], text: "Label with a class by its name, or a new one", hint: "Label by name", when: hasClips, run: ask },
    { keys: ["Delete", "Backspace"], text: "Remove the label", when: hasClips, run: () => page.clear() },
    { keys: ["Space"], text: "Look closer, and then pause or play", hint: "Look closer", when: hasClips, run: () => (isViewing() ? viewer.toggle() : page.openViewer()) },
    speedCommand(viewer.player, isViewing),
    { keys: ["m"], text: "Mute or unmute the sounds of the grid", hint: "Mute", when: () => grid.cards.some((card) => !card.pictures && card.band_hz), run: mute },
    { keys: [...ARROWS, ...shifted(ARROWS)], shown: ["← ↑ ↓ →"], text: "Move; with Shift, select several", repeats: true, run: (key, extend) => grid.move(key, extend) },
    { keys: ["a", "Ctrl+a"], text: "Select the whole page", when: () => !isViewing(), run: () => grid.selectAll() },
    { keys: ["n", "PageDown"], text: "Next page", run: () => page.turn(1) },
    { keys: ["b", "PageUp"], text: "Back a page", run: () => page.turn(-1) },
    { keys: ["v", "Shift+v"], text: "Next view; with Shift, the one before", hint: "Next view", run: (_, back) => page.cycleViews(back ? -1 : 1) },
    { keys: ["f"], text: "Find clips like this one", hint: "Find similar", when: hasClips, run: () => page.findSimilar() },
    { keys: ["Escape"], text: "Leave the search", when: () => !isViewing() && page.isSearching, run: () => page.open(page.home) },
  ];
}
