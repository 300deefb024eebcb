// The skills: their map, and either their list or one skill's items.

import { go } from "./address.js";
import { get } from "./api.js";
import { byName, loadSkills, skillMatches, skillName, skillTags } from "./catalogue.js";
import { count } from "./format.js";
import { addSkills, noSkills } from "./guidance.js";
import { itemList } from "./items.js";
import { pagedTable, panel, slices } from "./loading.js";
import { box, card, empty, facts, field, form, heading, link, note } from "./parts.js";
import { skillMap } from "./skillmap.js";
import { statusLegend } from "./status.js";

const MOST_DRAWN = 60;

function linksOf(skills) {
  const links = new Map();
  const of = (id) => links.get(id) ?? links.set(id, { before: [], after: [] }).get(id);
  for (const { skill, prerequisites } of skills.values()) {
    of(skill).before.push(...(prerequisites ?? []));
    for (const earlier of prerequisites ?? []) of(earlier).after.push(skill);
  }
  return links;
}

// A picture of hundreds of skills cannot be read, so it spreads from the first of `starts` until it is full.
function nearby(links, starts) {
  const drawn = new Set();
  for (const start of starts) {
    const queue = [start];
    for (const id of queue) {
      if (drawn.size >= MOST_DRAWN || drawn.has(id)) continue;
      drawn.add(id);
      queue.push(...links.get(id).before, ...links.get(id).after);
    }
  }
  return new Map([...drawn].map((id) => [id, links.get(id).before.filter((earlier) => drawn.has(earlier))]));
}

async function mapCard(links, parameters) {
  const { id, student } = parameters;
  const linked = [...links.keys()].filter((skill) => links.get(skill).before.length || links.get(skill).after.length);
  if (!linked.length) return card(null, empty("No skill has a prerequisite yet, so there is no map. ", addSkills()));
  const needs = nearby(links, linked.length > MOST_DRAWN && linked.includes(id) ? [id] : linked);
  const mastery = student && new Map((await get("mastery", { student_id: student })).skills.map((s) => [s.skill, s]));
  const part = needs.size < linked.length && ` This is ${needs.size} of the ${count(linked.length)} linked skills. Choose one to see those around it.`;
  return card(null, mastery ? statusLegend() : null, skillMap(needs, parameters, mastery || null), note("An arrow leads from a skill to one that builds on it.", part));
}

function skillCard(links, id) {
  const { before, after } = links.get(id) ?? { before: [], after: [] }, tags = (ids) => (ids.length ? skillTags(ids) : "Nothing");
  return card(
    skillName(id),
    facts([["Builds on", tags(before)], ["Leads to", tags(after)]]),
    box("legend", link("class", { skill: id, sort: `skill:${id}` }, "See the class on this skill"), link("skills", {}, "List every skill")),
    panel(() => itemList("", id, "No item has this skill.")),
  );
}

async function listCard(links, search) {
  const ids = [...links.keys()].filter(skillMatches(search)).sort(byName);
  const cells = (rows) => rows.map((id) => [link("skills", { id }, skillName(id)), skillTags(links.get(id).before), skillTags(links.get(id).after)]);
  return card(
    null,
    form("Search", (values) => go("skills", values), field("Name of a skill", "search", search, { type: "search" })),
    await pagedTable(["Skill", "Builds on", "Leads to"], slices(ids, 50), cells, "No skill matches this search."),
  );
}

export async function skills(parameters) {
  const { id, student, search = "" } = parameters, links = linksOf(await loadSkills());
  const top = heading("Skills", student && ["Coloured for ", link("student", { id: student, skill: id }, student)]);
  if (!links.size && !id) return [top, card(null, empty(noSkills()), empty(addSkills()))];
  return [top, await mapCard(links, parameters), id ? skillCard(links, id) : await listCard(links, search)];
}
