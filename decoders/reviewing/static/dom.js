// Making elements, and putting numbers into words. Text only ever becomes a text node, never markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function shape(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

const rendered = new WeakMap();

/** Rebuilds a node's children only when `data` has changed, and keeps the focus in its place. */
export function render(node, data, children) {
  const key = JSON.stringify(data);
  if (rendered.get(node) === key) return;
  rendered.set(node, key);
  const focused = [...node.querySelectorAll("button")].indexOf(document.activeElement);
  node.replaceChildren(...children().filter(Boolean));
  node.querySelectorAll("button")[focused]?.focus();
}

let toastTimer;

export function toast(text) {
  byId("toast").textContent = sentence(text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), 2000 + 40 * text.length);
}

/** The server's messages start in lower case, to follow "Error: ". One that starts with a file's name stays as it is. */
export const sentence = (text) => text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());

export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)} %`;

/** 83.5 is "1:23.50" with two decimals. */
export function clock(seconds, decimals = 0) {
  const [whole, fraction] = seconds.toFixed(decimals).split(".");
  const [h, m, s] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60, whole % 60];
  const two = (value) => String(value).padStart(2, "0");
  return `${h ? `${h}:${two(m)}` : m}:${two(s)}${fraction ? `.${fraction}` : ""}`;
}

export function duration(seconds) {
  if (seconds >= 5400) return `${(seconds / 3600).toFixed(1)} h`;
  if (seconds >= 120) return `${Math.round(seconds / 60)} min`;
  return seconds >= 1 || !seconds ? `${Number(seconds.toPrecision(3))} s` : `${Math.round(1000 * seconds)} ms`;
}

/** What a tab remembers across a reload. The token tells apart the labels files that share a port. */
export const memory = {
  get: (name) => JSON.parse(sessionStorage.getItem(location.search + name)),
  set(name, value) {
    try {
      sessionStorage.setItem(location.search + name, JSON.stringify(value));
    } catch {
      sessionStorage.removeItem(location.search + name); // it is too large, and an older value would mislead
    }
  },
};
