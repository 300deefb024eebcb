// The skills: their map and their list, or one skill with its items.

import { go } from "./address.js";
import { get } from "./api.js";
import {
  byName,
  loadSkills,
  skillMatches,
  skillName,
  skillTags,
  withSkillIds,
} from "./catalogue.js";
import { count } from "./format.js";
import { addSkills, noSkills } from "./guidance.js";
import { itemList } from "./items.js";
import { pagedTable, panel, arrayPages } from "./loading.js";
import { findStudent, nameOf, noAnswers } from "./lookup.js";
import { box, card, empty, facts, field, form, h, heading, link, note } from "./parts.js";
import { skillMap, skillNode } from "./skillmap.js";
import { standing, statusLegend, urgency } from "./status.js";

const MAX_DRAWN = 200;

function linksOf(skills) {
  const links = new Map();
  const of = (id) => links.get(id) ?? links.set(id, { before: [], after: [] }).get(id);
  for (const { skill, prerequisites } of skills.values()) {
    of(skill).before.push(...(prerequisites ?? []));
    for (const earlier of prerequisites ?? []) of(earlier).after.push(skill);
  }
  return links;
}

// Returns `starts` and then the skills that links lead to from them, the nearest first.
function reachable(links, starts, isAllowed = () => true) {
  const visited = new Set(starts);
  for (const id of visited) {
    const { before, after } = links.get(id);
    for (const other of [...before, ...after].filter(isAllowed)) visited.add(other);
  }
  return [...visited];
}

// Each set of linked skills is a picture of its own. A student's most urgent skills come first, so
// they are never cut.
function mapCard(course) {
  const { links, student, mastery } = course;
  const status = (id) => mastery?.get(id)?.status ?? "unseen";
  const all = [...links.keys()].sort(
    (a, b) => urgency(status(a)) - urgency(status(b)) || byName(a, b),
  );
  const begun = all.filter((id) => status(id) !== "unseen");
  const linked = all.filter((id) => links.get(id).before.length);
  const unplaced = new Set(
    [...new Set([...reachable(links, begun), ...reachable(links, linked), ...all])].slice(
      0,
      MAX_DRAWN,
    ),
  );
  const groups = [];
  const alone = [];
  const struggling = all.filter((id) => status(id) === "struggling");
  for (const id of unplaced) {
    const group = reachable(links, [id], (other) => unplaced.has(other));
    for (const member of group) unplaced.delete(member);
    if (group.length > 1) groups.push(group.sort(byName));
    else alone.push(id);
  }
  return card(
    null,
    mastery && statusLegend(),
    struggling.length > 0 && facts([["Struggling with", skillTags(struggling, student)]]),
    linked.length
      ? note("Each skill comes after those that it builds on. Choose one to see its items.")
      : note("No skill has a prerequisite yet. ", addSkills()),
    all.length > MAX_DRAWN &&
      note(`This is ${MAX_DRAWN} of the ${count(all.length)} skills. The list below has them all.`),
    groups.map((group) => skillMap(group, course)),
    alone.length > 0 &&
      box(
        "skillmap",
        groups.length > 0 && h("h2", {}, "Not linked to the skills above"),
        box(
          "nodes",
          alone.map((id) => skillNode(id, course)),
        ),
      ),
  );
}

// The skill and its items come first, so that they are on the screen of a phone.
function skillCards(id, course) {
  const { links, student, mastery } = course;
  const { before = [], after = [] } = links.get(id) ?? {};
  const tags = (ids) => (ids.length ? skillTags(ids, student) : "Nothing");
  const details = card(
    skillName(id),
    facts([
      ["Status", mastery?.has(id) ? standing(mastery.get(id)) : null],
      ["Builds on", tags(before)],
      ["Leads to", tags(after)],
    ]),
    box(
      "legend",
      link("skills", { student }, "← Every skill"),
      links.has(id) &&
        link("class", { only: id, sort: `skill:${id}` }, "See the class on this skill"),
    ),
    panel(() => itemList({ skill: id, student }, "No item has this skill.")),
  );
  const around = [...before, id, ...after].slice(0, MAX_DRAWN);
  return box(
    "columns",
    details,
    around.length > 1 &&
      card("Linked skills", mastery && statusLegend(), skillMap(around, course, id)),
  );
}

async function listCard({ links, student }, search) {
  const isExact = (id) => [id, skillName(id)].includes(search.trim());
  const ids = [...links.keys()]
    .filter(skillMatches(search))
    .sort((a, b) => isExact(b) - isExact(a) || byName(a, b));
  const cells = (rows) =>
    rows.map((id) => [
      link("skills", { id, student }, skillName(id)),
      skillTags(links.get(id).before, student),
      skillTags(links.get(id).after, student),
    ]);
  return card(
    null,
    await pagedTable(
      ["Skill", "Builds on", "Leads to"],
      arrayPages(ids),
      cells,
      "No skill matches this search.",
    ),
  );
}

export async function skills({ id, student: typed, search = "" }) {
  const [links, [student, last, remark]] = await Promise.all([
    loadSkills().then(linksOf),
    typed ? findStudent(typed) : [],
  ]);
  const mastery =
    last &&
    new Map(
      withSkillIds((await get("mastery", { student_id: student })).skills).map((s) => [s.skill, s]),
    );
  const finder = form(
    "Search",
    (values) => go("skills", { ...values, student }),
    field("Name of a skill", "search", search, { type: "search" }),
  );
  const top = [
    heading(
      "Skills",
      last && [
        "Coloured for ",
        link("student", { id: student, skill: id }, (await nameOf(student)) ?? student),
      ],
      !id && finder,
    ),
    remark,
    student && !last && noAnswers(student, "the map is not coloured"),
  ];
  if (!links.size && !id)
    return [top, card(null, empty(noSkills()), addSkills() && empty(addSkills()))];
  const course = { links, student, mastery };
  return [
    top,
    id ? skillCards(id, course) : [!search && mapCard(course), await listCard(course, search)],
  ];
}
