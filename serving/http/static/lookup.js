// Ids are opaque, and may really end in a space. So what was typed is tried first, and then trimmed.

import { command, notice } from "./parts.js";

// Returns the text that was used, what `find` gave for it, and a notice if that is not what was typed.
export async function lookUp(typed, find, isFound) {
  const found = await find(typed), trimmed = typed.trim();
  if (isFound(found) || trimmed === typed || !trimmed) return [typed, found, null];
  return [trimmed, await find(trimmed), notice("Nothing matches with the spaces around it, so this is for ", command(trimmed), ".")];
}

// The same for a listing: `listing` gives the `pages` of a search. The first page is not read twice.
export async function searchPages(typed, listing) {
  const start = async (search) => {
    const next = listing(search);
    return { next, first: await next() };
  };
  const [, { next, first }, remark] = await lookUp(typed, start, (found) => found.first.rows.length);
  const unread = [first];
  return [async () => unread.pop() ?? next(), remark];
}
