// A player's controls: play, the time, and the speed.

import { clock, element } from "../dom.js";
import { SPEEDS } from "./player.js";

export class Transport {
  constructor(player, onToggle, ...more) {
    this.player = player;
    this.button = element("button", { class: "icon play", onclick: onToggle }, element("i"));
    this.time = element("span", { class: "time" });
    const options = SPEEDS.map((speed) => element("option", { value: speed }, speed < 1 ? `1/${1 / speed}×` : `${speed}×`));
    const onchange = () => player.setSpeed(Number(this.speed.value));
    this.speed = element("select", { "aria-label": "Speed", title: "Speed (< and >)", onchange }, ...options);
    this.node = element("div", { class: "transport" }, this.button, this.time, this.speed, ...more);
  }

  show() {
    const { isPlaying, time, speed, media } = this.player;
    this.button.classList.toggle("playing", isPlaying);
    this.button.ariaLabel = this.button.title = isPlaying ? "Pause (Space)" : "Play (Space)";
    this.time.textContent = `${clock(time, 3)} / ${clock(media.end_s, media.end_s < 60 ? 1 : 0)}`;
    if (this.speed.value !== String(speed)) this.speed.value = speed;
  }
}

export const speedCommand = (player, when) => ({
  keys: ["<", ">", ",", "."],
  shown: ["<", ">"],
  text: "Play slower or faster",
  when,
  run: (key) => player.changeSpeed("<,".includes(key) ? -1 : 1),
});
