// One item: what it is, how it has been answered, and the items most like it.

import { go } from "./address.js";
import { change, get, fallbackOn } from "./api.js";
import {
  isRetired,
  itemLabel,
  cachedItem,
  fetchItem,
  loadItems,
  loadSkills,
  shortId,
  skillTags,
  skillsOf,
} from "./catalogue.js";
import { confirmChange } from "./dialog.js";
import {
  difficulty,
  findings,
  itemActions,
  keyBadges,
  restoreButton,
  statisticsOf,
  undoRegradeButton,
  unlistedResponses,
} from "./flags.js";
import { count, figure, percent, seconds } from "./format.js";
import { addItems } from "./guidance.js";
import { items } from "./items.js";
import { itemText } from "./itemtext.js";
import { panel } from "./loading.js";
import { lookUp } from "./lookup.js";
import {
  badge,
  box,
  button,
  card,
  empty,
  facts,
  field,
  form,
  h,
  heading,
  labelled,
  link,
  meter,
  note,
  table,
} from "./parts.js";
import { skillChoices, skillField, skillReader } from "./skillfield.js";

function description(item) {
  const pairs = (features) =>
    Object.entries(features)
      .map(([name, value]) => `${name}: ${value}`)
      .join(", ");
  return [
    item.text && itemText(item),
    facts([
      ["Status", isRetired(item) ? badge("retired", "bad") : badge("active", "good")],
      ["Course", item.course],
      ["Skills", item.skills && skillTags(skillsOf(item))],
      ["Topic", item.topic],
      ["Bundle", item.bundle],
      ["Parts", item.parts?.map(pairs).join("\n")],
      ...Object.entries(item.features ?? {}).map(([name, value]) => [name, String(value)]),
    ]),
  ];
}

const fallbackIfUnknown = (value) => fallbackOn(["unknown_item", "forbidden"], value);

function retagButton(item) {
  const { item_id: id, course } = item;
  const input = skillField("Skills", item.skills?.join("; "), course);
  async function run() {
    await change("items", {
      items: [{ item_id: id, skills: skillReader()(input.value, course) }],
      expected_skills: { [id]: item.skills ?? [] },
    });
    return "Saved.";
  }
  return button("Change skills", () =>
    confirmChange({
      title: "Change its skills",
      action: "Save",
      explain: () => [labelled("With ; between several", input), skillChoices()],
      run,
    }),
  );
}

function responseTable(s) {
  const rows = s.responses.map((option) => [
    option.response,
    count(option.answers),
    figure(option.ability, 2),
    keyBadges(s, option),
  ]);
  return (
    rows.length > 0 && [
      table(["Response", "Chosen by", "Their ability", "Key"], rows),
      note("Ability is in logits above all who took the item. ", unlistedResponses(s)),
    ]
  );
}

async function healthSection(item) {
  const s = await statisticsOf(item.item_id).catch(fallbackOn(["forbidden"], null));
  if (!s)
    return empty("This item is not your class's own, so only an admin can check or change it.");
  const figures =
    s.answers > 0 &&
    facts([
      ["Answers", count(s.answers)],
      ["Right", percent(s.share_correct)],
      ["Difficulty", `${difficulty(s)} logits`],
      ["Discrimination", figure(s.discrimination, 2)],
      ["Median time", seconds(s.median_elapsed_ms)],
    ]);
  const voided =
    s.voided > 0 &&
    h("p", { className: "notice" }, `Voided answers: ${count(s.voided)}. They count nowhere.`);
  return [
    findings(s),
    voided,
    figures || empty("No answers count for this item."),
    responseTable(s),
    itemActions(
      item,
      s,
      s.voided > 0 && restoreButton(item),
      s.earlier_keys && undoRegradeButton(item),
      retagButton(item),
    ),
  ];
}

async function nearest(id) {
  const { items: neighbours } = await get("items/similar", { item_id: id, k: 10 }).catch(
    fallbackIfUnknown({ items: [] }),
  );
  if (!neighbours.length)
    return empty("None: it is retired, or nothing known of it resembles another item.");
  await loadItems(neighbours.map((other) => other.item_id));
  return table(
    ["Item", "Similarity", "Answers behind it"],
    neighbours.map((other) => [
      itemLabel(cachedItem(other.item_id)),
      meter(other.score),
      count(other.support),
    ]),
  );
}

export async function item({ id: typed }) {
  if (!typed) return items({});
  // An item outside the catalogue has statistics if it was ever answered, even if its answers are
  // voided.
  const find = async (id) =>
    (await fetchItem(id)) ??
    statisticsOf(id).then(() => ({ item_id: id, uncatalogued: true }), fallbackIfUnknown(null));
  const [[id, record, remark]] = await Promise.all([lookUp(typed, find, Boolean), loadSkills()]);
  const top = [
    heading(
      record ? shortId(record) : id,
      null,
      form("Show", (values) => go("item", values), field("Item id", "id", id, { required: true })),
    ),
    remark,
  ];
  if (!record)
    return [
      top,
      card(
        null,
        empty("There is no item with this id. ", link("items", { search: id }, "Search for it")),
      ),
    ];
  return [
    top,
    box(
      "columns",
      card(
        "Item",
        record.uncatalogued
          ? empty("It has been answered, but is not in the catalogue. ", addItems())
          : description(record),
      ),
      card(
        "Health",
        panel(() => healthSection(record)),
      ),
    ),
    card(
      "Nearest items",
      panel(() => nearest(id)),
    ),
  ];
}
