// How numbers, times and states read.
import { html } from "./dom.js";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export const count = whole.format;
export const compact = short.format;
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function bytes(size) {
  const power = Math.min(Math.floor(Math.log10(Math.max(size, 1)) / 3), 4);
  return `${precise.format(size / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function duration(seconds) {
  if (seconds < 1) return `${count(seconds * 1000)} ms`;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Number((seconds / size).toFixed(seconds < 10 * size ? 1 : 0))} ${unit}`;
}

export const secondsBetween = (from, to) => (new Date(to) - new Date(from)) / 1000;

export function relative(at, now) {
  const seconds = Math.round(secondsBetween(at, now));
  if (seconds === 0) return "just now";
  return seconds > 0 ? `${duration(seconds)} ago` : `in ${duration(-seconds)}`;
}

export const moment = at => new Date(at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

const tones = {
  good: ["streaming", "live", "ok"],
  busy: ["starting", "loading", "running"],
  warn: ["retrying", "stale", "unfinished", "rolled back"],
  bad: ["stopped", "failed"],
};

export const tone = state => Object.keys(tones).find(tone => tones[tone].includes(state)) ?? "quiet";
export const badge = (state, shade = tone(state)) => html("span", `badge ${shade}`, state);
export const note = (text, shade) => text && html("p", `note ${shade}`, text);
export const figure = (label, value, shade = "") => html("span", `figure ${shade}`, html("b", "", value), html("small", "", label));

// Each subscriber has one colour, on its card and in the plots.
export const hue = at => `hue${at % 6}`;
