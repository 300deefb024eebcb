// Items and skills by id, so that views can show their text and names. They are kept for one view.

import { callForEach, get, pages } from "./api.js";
import { matcher, naturalOrder } from "./format.js";
import { excerpt } from "./itemtext.js";
import { badge, box, h, link, small } from "./parts.js";

const MAX_SKILLS = 20_000;
const OPENING_LENGTH = 40;
let items = new Map();
let skills = new Map();
let depths = new Map();
let severalCourses = false;

export function forgetCatalogue() {
  items = new Map();
  skills = new Map();
}

export async function fetchItem(id) {
  const {
    items: [item],
    html,
  } = await get("items", { item_id: id, html: true });
  return item && { ...item, html: item.text && html[id] };
}

export async function loadItems(ids) {
  const cache = items;
  const missing = [...new Set(ids)].filter((id) => !cache.has(id));
  await callForEach(missing, async (id) => cache.set(id, await fetchItem(id)));
}

export const itemPages = (query) => pages("items", "items", query);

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
  const known = new Set(rows.map((row) => skillId(row.skill, row.course)));
  // A course may inherit a prerequisite that only the skills without a course have.
  const prerequisitesOf = ({ prerequisites, course }) =>
    prerequisites
      ?.filter((skill) => known.has(skillId(skill, course)) || !known.has(skill))
      .map((skill) => skillId(skill, course));
  skills = new Map(
    withSkillIds(rows).map((row) => [row.skill, { ...row, prerequisites: prerequisitesOf(row) }]),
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

export const knownSkills = () => [...skills.values()];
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

// A form's question has its quiz and its text for an id, and the text is shown anyway.
export function shortId({ item_id: id, text }) {
  const opening = text?.trim().replace(/\s+/g, " ").slice(0, OPENING_LENGTH);
  const end = opening ? id.indexOf(` / ${opening}`) : -1;
  return end > 0 ? id.slice(0, end) : id;
}

// A list's long texts are shortened to where they differ from the others in the view.
export function itemLabel(item) {
  const { item_id: id, text } = item;
  const hasText = Boolean(text?.trim());
  const others = [...items.values()].filter((other) => other?.text);
  const title = h(
    "span",
    { className: item.html?.includes("<math") ? "excerpt" : "" },
    link("item", { id }, excerpt(hasText ? item : { item_id: id }, others)),
    isRetired(item) && [" ", badge("retired", "bad")],
  );
  return box("label", title, hasText && small(shortId(item)));
}
