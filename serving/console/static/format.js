// Numbers and times as text. Times are in the reader's own zone.

const UNITS = [
  ["year", 31_557_600],
  ["month", 2_629_800],
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
];
const relative = new Intl.RelativeTimeFormat("en");
const collator = new Intl.Collator("en", { numeric: true });

export const DAY_MS = 86_400_000;
export const figure = (value, digits = 3) =>
  value == null ? "–" : value.toFixed(digits).replace(/^-(?=[0.]+$)/, "");
export const count = (value) => value.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) => (share == null ? "–" : `${Math.round(100 * share)}%`);
export const seconds = (ms) => (ms == null ? "–" : `${count(Math.round(ms / 1000))} s`);
export const codeToWords = (code) => code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");
export const shorten = (text, most) =>
  [...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text;
export const naturalOrder = collator.compare;

export const fold = (text) =>
  text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f]/g, "");
// Returns a test of whether a text has every word of a search, whatever its case and accents.
export const matcher = (search) => (text) =>
  fold(search)
    .split(/\s+/)
    .every((word) => fold(text).includes(word));

export const date = (moment, timeZone) =>
  new Date(moment).toLocaleDateString("en-GB", { day: "numeric", month: "short", timeZone });
export const time = (moment) =>
  moment
    ? new Date(moment).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" })
    : "–";

export function fromNow(moment) {
  const gap = (new Date(moment) - Date.now()) / 1000;
  const [unit, length] = UNITS.find(([, size]) => Math.abs(gap) >= size) ?? [];
  return unit ? relative.format(Math.round(gap / length), unit) : "just now";
}
