// Item health: the flagged items first, with their evidence, and then every item's statistics.

import { go, remember } from "./address.js";
import { pages } from "./api.js";
import { inBatches } from "./batches.js";
import { itemLabel, cachedItem, loadItems } from "./catalogue.js";
import { FLAGS, difficulty, findings, itemActions } from "./flags.js";
import { count, figure, naturalOrder, percent, seconds } from "./format.js";
import { addAnswers } from "./guidance.js";
import { pagedTable, panel, arrayPages } from "./loading.js";
import { badge, box, card, field, form, heading, link, note, notice, select } from "./parts.js";

const PAGE = 25;
const STATISTICS_PAGE = 500;
export const statisticsPages = (flag, search) =>
  pages("items/statistics", "items", { flag, search }, STATISTICS_PAGE);

// An item without the figure comes last in either direction.
const by = (field, direction) => (a, b) =>
  (a[field] == null) - (b[field] == null) || direction * (a[field] - b[field]);
const ORDERS = new Map([
  ["id", ["By id", (a, b) => naturalOrder(a.item_id, b.item_id)]],
  ["most", ["Most answers first", by("answers", -1)]],
  ["fewest", ["Fewest answers first", by("answers", 1)]],
  ["wrong", ["Most often wrong first", by("share_correct", 1)]],
  ["right", ["Most often right first", by("share_correct", -1)]],
  ["hardest", ["Hardest first", by("difficulty", -1)]],
  ["easiest", ["Easiest first", by("difficulty", 1)]],
  ["discrimination", ["Lowest discrimination first", by("discrimination", 1)]],
  ["slowest", ["Slowest first", by("median_elapsed_ms", -1)]],
]);

const withItems = (cells) => async (rows) => {
  await loadItems(rows.map((row) => row.item_id));
  return rows.map((row) => cells(cachedItem(row.item_id), row));
};

function flaggedTable(statistics, flag, more) {
  const strongest = statistics.toSorted(by("key_evidence", -1));
  const flagged = new Set(
    Object.keys(FLAGS).flatMap((name) => strongest.filter((s) => s.flags.includes(name))),
  );
  const none = flag
    ? [`No item has the flag “${FLAGS[flag].text}”. `, link("health", {}, "See every flag")]
    : "No item is flagged. A flag needs enough answers to be sure of.";
  return pagedTable(
    ["Item", "Evidence", "Actions"],
    arrayPages([...flagged]),
    withItems((item, s) => [itemLabel(item), box("", findings(s)), itemActions(item, s)]),
    more ? "None found so far." : none,
    PAGE,
  );
}

function statisticsTable(statistics, { search, sort }, whenEmpty) {
  const [, order] = ORDERS.get(sort) ?? ORDERS.get("id");
  const shown = statistics.toSorted(order);
  return pagedTable(
    ["Item", "Answers", "Right", "Difficulty", "Discrimination", "Median time", "Flags"],
    arrayPages([
      ...shown.filter((s) => s.item_id === search),
      ...shown.filter((s) => s.item_id !== search),
    ]),
    withItems((item, s) => [
      itemLabel(item),
      count(s.answers),
      percent(s.share_correct),
      difficulty(s),
      figure(s.discrimination, 2),
      seconds(s.median_elapsed_ms),
      [
        s.flags.map((name) => badge(FLAGS[name].text, FLAGS[name].tone)),
        s.voided > 0 && badge(`${count(s.voided)} voided`),
      ],
    ]),
    whenEmpty,
    PAGE,
  );
}

// The service searches, since not every item's statistics may have been read.
function everyItemTable(statistics, choices) {
  if (!choices.search)
    return statisticsTable(statistics, choices, ["No item has been answered yet. ", addAnswers()]);
  const draw = async (matches, more) => [
    more && notice("The search has not reached the last item yet."),
    await statisticsTable(matches, choices, more ? "None so far." : "No item matches this search."),
  ];
  return inBatches("matches", statisticsPages(null, choices.search), "Search on", draw);
}

function everyItemCard(statistics, choices) {
  const body = panel(() => everyItemTable(statistics, choices));
  function choose(changes) {
    remember(Object.assign(choices, changes));
    body.reload();
  }
  const order = select(
    "Order",
    [...ORDERS].map(([name, [text]]) => [name, text]),
    choices.sort,
    (sort) => choose({ sort }),
  );
  const finder = form(
    "Search",
    ({ search }) => choose({ search: search.trim() }),
    order,
    field("Text or id of an item", "search", choices.search, { type: "search" }),
  );
  return card(
    "Every item",
    finder,
    note(
      "Difficulty is in logits, and higher is harder. " +
        "Discrimination is the correlation with what else is known of the students.",
    ),
    body,
  );
}

const tables = (flag, choices) =>
  inBatches("statistics", statisticsPages(flag), "Check more items", (statistics, more) => [
    more &&
      notice(
        "Not every item has been checked yet" +
          (flag ? "" : `: the lists cover the first ${count(statistics.length)} by id`) +
          ". Check more at the end of the page.",
      ),
    box(
      "flagged",
      card(
        "Flagged",
        panel(() => flaggedTable(statistics, flag, more)),
      ),
    ),
    !flag && everyItemCard(statistics, choices),
  ]);

export function health({ flag = "", search = "", sort }) {
  const options = [
    ["", "Every flag"],
    ...Object.entries(FLAGS).map(([name, { text }]) => [name, text]),
  ];
  return [
    heading(
      "Item health",
      "Items whose answers look wrong, the most serious first.",
      select("Flag", options, flag, (chosen) => go("health", { flag: chosen })),
    ),
    panel(() => tables(flag, { search, sort }), "Checking the items' answers…"),
  ];
}
