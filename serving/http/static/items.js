// The catalogue, by search, by skill and by page.

import { go } from "./address.js";
import { pages } from "./api.js";
import { byName, itemLabel, loadSkills, skillName, skillTags } from "./catalogue.js";
import { addItems } from "./guidance.js";
import { pagedTable } from "./loading.js";
import { searchPages } from "./lookup.js";
import { card, field, form, heading, select } from "./parts.js";

export async function itemList(search, skill, whenEmpty) {
  const [next, remark] = await searchPages(search, (text) => pages("items", "items", { search: text, skill }, 50));
  const cells = (rows) => rows.map((item) => [itemLabel(item), skillTags(item.skills), item.topic]);
  return [remark, await pagedTable(["Item", "Skills", "Topic"], next, cells, whenEmpty)];
}

export async function items({ search = "", skill = "" }) {
  const ids = new Set([...(await loadSkills()).keys(), skill].filter(Boolean));
  const options = [...ids].sort(byName).map((id) => [id, skillName(id)]);
  const picker = Object.assign(select("Skill", [["", "Every skill"], ...options], skill, () => {}), { name: "skill" });
  const list = await itemList(search, skill, search || skill ? "No item matches this search." : ["The catalogue is empty. ", addItems()]);
  return [
    heading("Items"),
    form("Search", (values) => go("items", values), field("Text or id of an item", "search", search, { type: "search" }), picker),
    card(null, list),
  ];
}
