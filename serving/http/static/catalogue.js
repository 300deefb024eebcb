// Items and skills by id, so that views can show their text and names. They are kept for one view.

import { get, pages } from "./api.js";
import { naturalOrder, shorten } from "./format.js";
import { badge, box, h, link, small } from "./parts.js";

const AT_ONCE = 4, MOST_SKILLS = 20_000;
let items = new Map(), skills = new Map(), depths = new Map();

export function forgetCatalogue() {
  items = new Map();
  skills = new Map();
}

export async function loadItems(ids) {
  const known = items, missing = [...new Set(ids)].filter((id) => !known.has(id));
  async function work() {
    while (missing.length) {
      const id = missing.pop();
      known.set(id, (await get("items", { item_id: id })).items[0]);
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, work));
}

export async function loadSkills() {
  const { rows } = await pages("skills", "skills", {}, MOST_SKILLS)();
  skills = new Map(rows.map((skill) => [skill.skill, skill]));
  depths = new Map();
  return skills;
}

// Returns the length of the longest chain of prerequisites that leads to a skill.
function depth(id) {
  if (!depths.has(id)) depths.set(id, Math.max(-1, ...(skills.get(id)?.prerequisites ?? []).map(depth)) + 1);
  return depths.get(id);
}

export const knownItem = (id) => items.get(id) ?? { item_id: id };
export const skillName = (id) => skills.get(id)?.name || id;
export const byName = (a, b) => naturalOrder(skillName(a), skillName(b));
export const inCourseOrder = (a, b) => depth(a) - depth(b) || byName(a, b);
export const skillMatches = (text) => (id) => `${id}\n${skillName(id)}`.toLowerCase().includes(text.trim().toLowerCase());
export const isRetired = (item) => item.active === false;
export const skillTags = (ids) => box("tags", (ids ?? []).map((id) => Object.assign(link("skills", { id }, skillName(id)), { className: "badge" })));

export function itemLabel(item) {
  const { item_id: id, text } = item;
  const title = h("span", {}, link("item", { id }, shorten(text?.trim() || id, 140)), isRetired(item) && [" ", badge("retired", "bad")]);
  return box("label", title, text?.trim() && small(id));
}
