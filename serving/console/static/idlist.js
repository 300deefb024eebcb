// Reads a typed or pasted list of ids: one a line, or with tabs, semicolons or commas between.

import { callForEach } from "./api.js";

const LONGEST_ID = 512;
const SEPARATORS = ["\t", ";", ","];

// An id may hold a comma or end in a space. It is kept whole in quotes, or if `exists` finds it.
async function idsIn(piece, exists) {
  const bare = piece.trim();
  const quoted = bare.match(/^"([^"]*)"$/)?.[1];
  const separator = SEPARATORS.find((sign) => bare.includes(sign));
  if (!bare) return [];
  if (separator || (quoted ?? bare) !== piece)
    for (const id of new Set([piece, bare])) if (fitsAnId(id) && (await exists(id))) return [id];
  if (quoted != null) return quoted ? [quoted] : [];
  if (!separator) return [bare];
  const pieces = bare.match(new RegExp(`(?:"[^"]*"|[^${separator}])+`, "g")) ?? [];
  if (pieces[0] === bare) return [bare]; // every separator is inside quotes
  return (await callForEach(pieces, (each) => idsIn(each.trim(), exists))).flat();
}

export async function parseIds(text, exists) {
  const byLine = await callForEach(text.split(/\r?\n/), (line) => idsIn(line, exists));
  return [...new Set(byLine.flat())];
}

export const fitsAnId = (text) => text.length <= LONGEST_ID;
