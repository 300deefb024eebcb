// Item health: the flagged items first, with their evidence, and then every item's statistics.

import { go } from "./address.js";
import { SEARCH_SECONDS, get, pages } from "./api.js";
import { itemLabel, knownItem, loadItems } from "./catalogue.js";
import { FLAGS, difficulty, findings, itemActions } from "./flags.js";
import { count, figure, percent, seconds } from "./format.js";
import { addAnswers } from "./guidance.js";
import { pagedTable, panel, slices } from "./loading.js";
import { badge, box, card, heading, note, select } from "./parts.js";

const PAGE = 25, SMALL_CATALOGUE = 500;
export const statisticsPages = (flag, size) => pages("items/statistics", "items", { flag }, size);

// Reads one flag after another, the most serious first. An item with two flags is given once.
function flaggedPages(flags) {
  const unread = flags.map((flag) => statisticsPages(flag, PAGE)), seen = new Set(), gathered = [];
  return async () => {
    const until = performance.now() + 1000 * SEARCH_SECONDS;
    while (unread.length && gathered.length < PAGE && performance.now() < until) {
      const { rows, more } = await unread[0]();
      gathered.push(...rows.filter((row) => !seen.has(row.item_id) && seen.add(row.item_id)));
      if (more) break;
      unread.shift();
    }
    return { rows: gathered.splice(0), more: unread.length > 0 };
  };
}

// Each listing by flag reads the answers anew, so a catalogue that fits one reply is read once and sorted here.
async function listings(flags) {
  const { items, next_cursor: more } = await get("items/statistics", { limit: SMALL_CATALOGUE });
  if (more) return { flagged: () => flaggedPages(flags), all: () => statisticsPages(null, PAGE) };
  const flagged = new Set(flags.flatMap((flag) => items.filter((item) => item.flags.includes(flag))));
  return { flagged: () => slices([...flagged], PAGE), all: () => slices(items, PAGE) };
}

const withItems = (cells) => async (rows) => {
  await loadItems(rows.map((row) => row.item_id));
  return rows.map((row) => cells(knownItem(row.item_id), row));
};

async function tables(flag) {
  const listing = await listings(flag ? [flag] : Object.keys(FLAGS));
  const flagged = () => pagedTable(
    ["Item", "Evidence", "Actions"],
    listing.flagged(),
    withItems((item, s) => [itemLabel(item), box("", findings(s)), itemActions(item, s)]),
    "No item is flagged. A flag needs enough answers to be sure of.",
  );
  const everything = () => pagedTable(
    ["Item", "Answers", "Right", "Difficulty", "Discrimination", "Median time", "Flags"],
    listing.all(),
    withItems((item, s) => [
      itemLabel(item), count(s.answers), percent(s.share_correct), difficulty(s), figure(s.discrimination, 2), seconds(s.median_elapsed_ms),
      s.flags.map((name) => badge(FLAGS[name].text, FLAGS[name].tone)),
    ]),
    ["No item has been answered yet. ", addAnswers()],
  );
  return [
    box("flagged", card("Flagged", panel(flagged))),
    card("Every item", note("Difficulty is in logits, and higher is harder. Discrimination is the correlation with the same students' other answers."), panel(everything)),
  ];
}

export function health({ flag = "" }) {
  const options = [["", "Every flag"], ...Object.entries(FLAGS).map(([name, { text }]) => [name, text])];
  return [
    heading("Item health", "Items whose answers look wrong, the most serious first.", select("Flag", options, flag, (chosen) => go("health", { flag: chosen }))),
    panel(() => tables(flag), "Checking the items' answers…"),
  ];
}
