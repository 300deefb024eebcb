// Items and skills by id, so that views can show their text and names. They are kept for one view.

import { callForEach, get, pages } from "./api.js";
import { matcher, naturalOrder, shorten } from "./format.js";
import { badge, box, field, h, link, small } from "./parts.js";

const MAX_SKILLS = 20_000;
const LABEL_LENGTH = 140;
const OPENING_LENGTH = 40;
let items = new Map();
let skills = new Map();
let depths = new Map();
let severalCourses = false;

export function forgetCatalogue() {
  items = new Map();
  skills = new Map();
}

export async function loadItems(ids) {
  const cache = items;
  const missing = [...new Set(ids)].filter((id) => !cache.has(id));
  await callForEach(missing, async (id) =>
    cache.set(id, (await get("items", { item_id: id })).items[0]),
  );
}

// Returns the `pages` of the catalogue, and caches each item that it reads.
export function itemPages(query) {
  const cache = items;
  const next = pages("items", "items", query);
  return async (size) => {
    const page = await next(size);
    for (const item of page.rows) cache.set(item.item_id, item);
    return page;
  };
}

// A name in two courses is two skills, so a skill's id here has its course in front, if it has one.
const COURSE_END = "\u001f";
export const skillId = (skill, course) => (course ? `${course}${COURSE_END}${skill}` : skill);
export const skillsOf = (item) => item.skills?.map((skill) => skillId(skill, item.course));
export const withSkillIds = (rows) =>
  rows.map((row) => ({ ...row, skill: row.skill && skillId(row.skill, row.course) }));

export function skillAndCourse(id) {
  const [skill, course] = id.split(COURSE_END).reverse();
  return { skill, course };
}

export async function loadSkills() {
  const { rows } = await pages("skills", "skills", {})(MAX_SKILLS);
  skills = new Map(
    withSkillIds(rows).map((row) => [
      row.skill,
      { ...row, prerequisites: row.prerequisites?.map((skill) => skillId(skill, row.course)) },
    ]),
  );
  depths = new Map();
  severalCourses = new Set(rows.map((row) => row.course)).size > 1;
  return skills;
}

// Returns the length of the longest chain of prerequisites that leads to a skill.
function depth(id) {
  if (!depths.has(id))
    depths.set(id, Math.max(-1, ...(skills.get(id)?.prerequisites ?? []).map(depth)) + 1);
  return depths.get(id);
}

export function skillName(id) {
  const { skill, course } = skillAndCourse(id);
  const name = skills.get(id)?.name || skill;
  return course && severalCourses ? `${name} (${course})` : name;
}

// Skills are typed with semicolons between them, since a name may hold a comma.
export const parseSkills = (text) =>
  text
    .split(";")
    .map((name) => name.trim())
    .filter(Boolean);
export const skillChoices = () =>
  h(
    "datalist",
    { id: "skill-names" },
    [...new Set([...skills.values()].map((row) => skillAndCourse(row.skill).skill))].map((value) =>
      h("option", { value }),
    ),
  );

export function skillField(label, value, properties) {
  const input = field(label, "skills", value, properties);
  input.setAttribute("list", "skill-names");
  return input;
}

export const cachedItem = (id) => items.get(id) ?? { item_id: id };
export const byName = (a, b) => naturalOrder(skillName(a), skillName(b));
export const inCourseOrder = (a, b) =>
  depth(a) - depth(b) || skills.get(a)?.order - skills.get(b)?.order || byName(a, b);
export const skillMatches = (text) => (id) => matcher(text)(`${id} ${skillName(id)}`);
export const isRetired = (item) => item.active === false;
export const skillTags = (ids, student) =>
  box(
    "tags",
    (ids ?? []).map((id) =>
      Object.assign(link("skills", { id, student }, skillName(id)), { className: "badge" }),
    ),
  );

// Shortens a long text. If another item in the view starts the same, shows where the two differ.
function excerpt(text) {
  if (text.length <= LABEL_LENGTH) return text;
  const opening = text.slice(0, LABEL_LENGTH - OPENING_LENGTH);
  let commonLength = 0;
  for (const other of items.values()) {
    const otherText = other?.text?.trim();
    if (otherText === text || !otherText?.startsWith(opening)) continue;
    if (otherText.startsWith(text.slice(0, commonLength)))
      while (text[commonLength] === otherText[commonLength]) commonLength++;
  }
  if (!commonLength) return shorten(text, LABEL_LENGTH);
  const lead = [...text.slice(0, commonLength)]
    .slice(-OPENING_LENGTH)
    .join("")
    .replace(/^\S*\s/, "");
  const rest = shorten(lead + text.slice(commonLength), LABEL_LENGTH - OPENING_LENGTH);
  return `${[...text].slice(0, OPENING_LENGTH).join("")} … ${rest}`;
}

export function itemLabel(item) {
  const { item_id: id, text } = item;
  const title = h(
    "span",
    {},
    link("item", { id }, excerpt(text?.trim() || id)),
    isRetired(item) && [" ", badge("retired", "bad")],
  );
  return box("label", title, text?.trim() && small(id));
}
