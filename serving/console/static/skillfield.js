// Typing skills. A name that means an existing skill is taken for it, so that no twin is made.

import { knownSkills, skillAndCourse, skillName } from "./catalogue.js";
import { field, h, toast } from "./parts.js";

// Skills are typed with semicolons between them, since a name may hold a comma.
const split = (text) =>
  text
    .split(";")
    .map((name) => name.trim())
    .filter(Boolean);

// Accents stay, since they may make another word.
const loose = (name) =>
  name
    .normalize("NFC")
    .toLowerCase()
    .replace(/[\s_]+/g, " ")
    .trim();

// The skills of the item's own course come first, and then those that have no course.
function existingSkill(typed, itemCourse) {
  const all = knownSkills().map((row) => ({
    id: row.skill,
    name: row.name,
    ...skillAndCourse(row.skill),
  }));
  const wanted = loose(typed);
  const isShownSo = ({ id, name }) =>
    [skillName(id), name ?? ""].some((shown) => loose(shown) === wanted);
  for (const isNear of [(s) => s.course === itemCourse, (s) => !s.course, () => true]) {
    const near = all.filter(isNear);
    const match =
      near.find(({ skill }) => skill === typed) ??
      near.find(({ skill }) => loose(skill) === wanted) ??
      near.find(isShownSo);
    if (match) return match.skill;
  }
}

// Returns a function that reads a field's skills. Of two spellings of a new one, it keeps the first.
export function skillReader() {
  const spellings = new Map();
  function spelt(typed, course) {
    if (!spellings.has(loose(typed))) spellings.set(loose(typed), typed);
    return existingSkill(typed, course ?? undefined) ?? spellings.get(loose(typed));
  }
  return (text, course) => [...new Set(split(text).map((name) => spelt(name, course)))];
}

export function skillChoices() {
  const labels = new Map(
    knownSkills().map(({ skill, name }) => [skillAndCourse(skill).skill, name ?? ""]),
  );
  return h(
    "datalist",
    { id: "skill-names" },
    [...labels].map(([value, label]) => h("option", { value, label })),
  );
}

// Once it is left, the field shows the existing skills in place of what was typed for them.
export function skillField(label, value, course, properties) {
  const input = field(label, "skills", value, properties);
  input.setAttribute("list", "skill-names");
  input.onchange = () => {
    const skills = skillReader()(input.value, course);
    const respelt = skills.filter((skill) => !split(input.value).includes(skill));
    if (!respelt.length) return;
    toast(`Using the existing skill “${respelt.join("” and “")}”.`);
    input.value = skills.join("; ");
    input.dispatchEvent(new Event("input"));
  };
  return input;
}
