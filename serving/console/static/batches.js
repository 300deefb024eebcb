// For a listing that the service gives by id only, and that a view sorts.

import { loadPages } from "./loading.js";
import { box, fill } from "./parts.js";

const BATCH_ROWS = 5000;

// `draw` is given all the rows so far and whether more remain, again after each batch.
export async function inBatches(name, next, action, draw) {
  let rows = [];
  const body = box("stack");
  const readMore = await loadPages(name, next, BATCH_ROWS, action, async (batch, more) => {
    const all = [...rows, ...batch];
    fill(body, await draw(all, more));
    rows = all;
  });
  return [body, readMore && box("more", readMore)];
}
