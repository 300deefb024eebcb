// Item health: the flagged items first, with their evidence, and then every item's statistics.

import { go, remember } from "./address.js";
import { pages } from "./api.js";
import { itemLabel, itemPages, cachedItem, loadItems } from "./catalogue.js";
import { FLAGS, difficulty, findings, itemActions } from "./flags.js";
import { count, figure, matcher, naturalOrder, percent, seconds } from "./format.js";
import { addAnswers } from "./guidance.js";
import { pagedTable, panel, loadPages, arrayPages } from "./loading.js";
import {
  badge,
  box,
  card,
  field,
  fill,
  form,
  heading,
  link,
  note,
  notice,
  select,
} from "./parts.js";

const PAGE = 25;
const BATCH_ITEMS = 5000;
const STATISTICS_PAGE = 500;
export const statisticsPages = (flag) =>
  pages("items/statistics", "items", { flag }, STATISTICS_PAGE);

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

async function everyItemTable(statistics, { search, sort }) {
  // The service searches the catalogue's text. An item outside the catalogue has only its id.
  const { rows, more } = search ? await itemPages({ search })(Infinity) : { rows: [] };
  const matchingIds = new Set(rows.map((item) => item.item_id));
  const matches = matcher(search);
  const [, order] = ORDERS.get(sort) ?? ORDERS.get("id");
  const shown = statistics
    .filter((s) => matchingIds.has(s.item_id) || matches(s.item_id))
    .sort(order);
  const list = await pagedTable(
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
    search ? "No item matches this search." : ["No item has been answered yet. ", addAnswers()],
    PAGE,
  );
  return [
    more &&
      notice("The search did not reach the catalogue's end. The view Items can go on with it."),
    list,
  ];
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

// The service lists statistics by id only, so they are read once, and sorted and searched here.
async function tables(flag, choices) {
  const statistics = [];
  const body = box("stack");
  const readMore = await loadPages(
    "statistics",
    statisticsPages(flag),
    BATCH_ITEMS,
    "Check more items",
    (rows, more) => {
      statistics.push(...rows);
      fill(
        body,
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
      );
    },
  );
  return [body, readMore && box("more", readMore)];
}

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
