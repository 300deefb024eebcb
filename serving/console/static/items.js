// The catalogue, by search, by skill and by page.

import { go } from "./address.js";
import {
  byName,
  cachedItem,
  itemLabel,
  itemPages,
  loadItems,
  loadSkills,
  skillAndCourse,
  skillName,
  skillTags,
  skillsOf,
} from "./catalogue.js";
import { addItems } from "./guidance.js";
import { pagedTable } from "./loading.js";
import { card, field, form, heading, select } from "./parts.js";

export function itemList({ search, skill, student }, whenEmpty) {
  async function cells(rows) {
    await loadItems(rows.map((item) => item.item_id));
    return rows.map((item) => [
      itemLabel(cachedItem(item.item_id)),
      skillTags(skillsOf(item), student),
      item.topic,
    ]);
  }
  return pagedTable(
    ["Item", "Skills", "Topic"],
    itemPages({ search: search?.trim(), ...skillAndCourse(skill) }),
    cells,
    whenEmpty,
  );
}

export async function items({ search = "", skill = "" }) {
  const ids = new Set([...(await loadSkills()).keys(), skill].filter(Boolean));
  const options = [...ids].sort(byName).map((id) => [id, skillName(id)]);
  const picker = Object.assign(
    select("Skill", [["", "Every skill"], ...options], skill, () => {}),
    { name: "skill" },
  );
  const list = await itemList(
    { search, skill },
    search || skill ? "No item matches this search." : ["The catalogue is empty. ", addItems()],
  );
  return [
    heading("Items"),
    form(
      "Search",
      (values) => go("items", values),
      field("Text or id of an item", "search", search, { type: "search" }),
      picker,
    ),
    card(null, list),
  ];
}
