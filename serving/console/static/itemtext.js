// An item's text, whole or shortened. Its `html` comes from the service, which has cleaned it.

import { fill, h } from "./parts.js";

const LABEL_LENGTH = 140;
const OPENING_LENGTH = 40;
const UNBROKEN = "math, sub, sup";
const EMPHASIS = "b, code, em, i, mark, s, strong, u";
const ESCAPED = { "<": "&lt;", "&": "&amp;" };
const lines = new WeakMap();

export function itemText({ item_id: id, text, html }) {
  const node = h("blockquote", { className: "question" });
  if (html) node.innerHTML = html;
  else fill(node, text || id);
  return node;
}

// Returns the node's content as pieces of markup, between any two of which it may be cut. Each is a
// character wide, so a formula is followed by empty ones.
function pieces(node) {
  if (node.nodeType === Node.TEXT_NODE)
    return [...node.data.replace(/\s/g, " ")].map((sign) => ESCAPED[sign] ?? sign);
  const { length } = node.textContent;
  if (node.matches(UNBROKEN) || (node.matches(EMPHASIS) && length <= OPENING_LENGTH))
    return [node.outerHTML, ...Array(Math.max(length - 1, 0)).fill("")];
  const content = [...node.childNodes].flatMap(pieces);
  return node.matches(EMPHASIS) ? content : [" ", ...content, " "];
}

const isNoExtraSpace = (piece, place, all) => piece !== " " || (all[place - 1] ?? " ") !== " ";

function lineOf(item) {
  if (!lines.has(item)) lines.set(item, pieces(itemText(item)).filter(isNoExtraSpace).slice(0, -1));
  return lines.get(item);
}

const cut = (line, length) =>
  line.slice(0, length).join("") + (line.slice(length).some(Boolean) ? "…" : "");

// If another item starts the same, this shows where the two differ.
function shortened(line, others) {
  if (line.length <= LABEL_LENGTH) return line.join("");
  const differences = others.map((other) => lineOf(other).findIndex((p, at) => p !== line[at]));
  const common = Math.max(...differences);
  if (common < LABEL_LENGTH - OPENING_LENGTH) return cut(line, LABEL_LENGTH);
  const space = line.indexOf(" ", common - OPENING_LENGTH);
  const rest = line.slice(space >= 0 && space < common ? space : common - OPENING_LENGTH);
  return `${cut(line, OPENING_LENGTH)} ${cut(rest, LABEL_LENGTH - OPENING_LENGTH)}`;
}

export const excerpt = (item, others) =>
  Object.assign(h("span", {}), { innerHTML: shortened(lineOf(item), others) || "…" });
