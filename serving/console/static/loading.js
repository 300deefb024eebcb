// Parts of a view that load by themselves, so that a slow or failed call holds up nothing else.

import { errorMessage } from "./api.js";
import { box, button, empty, failure, fill, loading, small, table, tableRow } from "./parts.js";
import { count } from "./format.js";
import { listLengths } from "./place.js";

const LARGEST_STEP = 500; // rows

// Shows what `load` gives. The node's `reload` runs it again, and only the latest run is shown.
export function panel(load, waiting) {
  const node = box("panel");
  let latestRunId = 0;
  node.reload = async () => {
    const runId = ++latestRunId;
    if (node.contains(document.activeElement))
      Object.assign(node, { tabIndex: -1 }).focus({ preventScroll: true });
    node.style.minHeight = `${node.offsetHeight}px`; // so that the page does not jump meanwhile
    fill(node, loading(waiting));
    let content;
    try {
      content = await load();
    } catch (error) {
      content = box("retry", failure(errorMessage(error)), button("Try again", node.reload));
    }
    if (runId !== latestRunId) return;
    fill(node, content);
    node.style.minHeight = "";
  };
  node.reload();
  return node;
}

// A button that runs `load` once at a time, and goes away when that returns false.
function moreButton(text, load) {
  const problem = box("");
  const more = button(text, async () => {
    if (more.ariaDisabled) return;
    Object.assign(more, { ariaDisabled: true, textContent: "Loading…" });
    fill(problem);
    try {
      if (!(await load())) {
        more.remove();
        problem.remove();
      }
    } catch (error) {
      fill(problem, failure(errorMessage(error)));
    }
    Object.assign(more, { ariaDisabled: null, textContent: text });
  });
  return [more, problem];
}

// Passes `size` rows of `next` to `show`, or as many as were read when the view was last shown.
// Returns a button that loads more, if more remain. Each click doubles the list, up to a limit.
export async function loadPages(name, next, size, action, show) {
  const lengths = listLengths();
  const previousLength = lengths[name] ?? 0;
  let total = 0;
  let page = null; // kept until it is drawn, so that a failure in `show` skips no rows
  async function extend(wanted) {
    page ??= await next(Math.max(size, wanted));
    const { rows, more } = page;
    await show(rows, more);
    page = null;
    lengths[name] = total += rows.length;
    return more;
  }
  let more = await extend(previousLength);
  while (more && total < previousLength) more = await extend(previousLength - total);
  return more && moreButton(action, () => extend(Math.min(total, LARGEST_STEP)));
}

// Gives an array's rows a page at a time, as `pages` gives a listing's.
export function arrayPages(rows) {
  let end = 0;
  return async (size) => {
    const start = end;
    end += size;
    return { rows: rows.slice(start, end), more: end < rows.length };
  };
}

// A table of the pages that `next` gives. `cells` turns a page into rows, and may load more to do
// so.
export async function pagedTable(header, next, cells, whenEmpty, size = 50) {
  const node = table(header, []);
  const [body] = node.tBodies;
  const shown = small();
  const showMore = await loadPages(header.join(), next, size, "Show more", async (page, more) => {
    const rows = (await cells(page)).map((row) => tableRow(header, row));
    body.append(...rows);
    shown.textContent = more
      ? `${count(body.rows.length)} so far${rows.length ? "" : ", with more still to look through"}`
      : `${count(body.rows.length)} in all`;
    if (!more && node.isConnected) rows[0]?.querySelector("a")?.focus({ preventScroll: true });
  });
  return showMore || body.rows.length ? [node, box("more", showMore, shown)] : empty(whenEmpty);
}
