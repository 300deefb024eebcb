// Parts of a view that load by themselves, so that a slow or failed call holds up nothing else.

import { box, button, empty, failure, fill, loading, small, table, tableRow } from "./parts.js";
import { count } from "./format.js";

// Shows what `load` gives. The node's `reload` runs it again, and only the latest run is shown.
export function panel(load, waiting) {
  const node = box("panel");
  let latest = 0;
  node.reload = async () => {
    const turn = ++latest;
    if (node.contains(document.activeElement)) Object.assign(node, { tabIndex: -1 }).focus({ preventScroll: true });
    fill(node, loading(waiting));
    let content;
    try {
      content = await load();
    } catch (error) {
      content = box("retry", failure(error.message), button("Try again", node.reload));
    }
    if (turn === latest) fill(node, content);
  };
  node.reload();
  return node;
}

// A button that runs `load` once at a time, and goes away when that returns false.
export function moreButton(text, load) {
  const problem = box("");
  const more = button(text, async () => {
    if (more.ariaDisabled) return;
    Object.assign(more, { ariaDisabled: true, textContent: "Loading…" });
    fill(problem);
    try {
      if (!(await load())) more.remove();
    } catch (error) {
      fill(problem, failure(error.message));
    }
    Object.assign(more, { ariaDisabled: null, textContent: text });
  });
  return [more, problem];
}

// Gives an array's rows a page at a time, as `pages` gives a listing's.
export function slices(rows, size) {
  let end = 0;
  return async () => ({ rows: rows.slice(end, (end += size)), more: end < rows.length });
}

// A table of the pages that `next` gives. `cells` turns a page into rows, and may load more to do so.
export async function pagedTable(header, next, cells, whenEmpty) {
  const node = table(header, []), [body] = node.tBodies, shown = small();
  let page = null; // is kept until it is drawn, so that a failure in `cells` skips no rows
  async function extend() {
    page ??= await next();
    const rows = (await cells(page.rows)).map((row) => tableRow(header, row)), { more } = page;
    page = null;
    body.append(...rows);
    shown.textContent = more ? `${count(body.rows.length)} so far${rows.length ? "" : ", with more still to look through"}` : `${count(body.rows.length)} in all`;
    if (!more && node.isConnected) rows[0]?.querySelector("a")?.focus({ preventScroll: true });
    return more;
  }
  const more = await extend();
  if (!more && !body.rows.length) return empty(whenEmpty);
  return [node, box("more", more && moreButton("Show more", extend), shown)];
}
