// A class at a glance: students by skills. A search or a pasted list can stand in for a class.

import { go, remember } from "./address.js";
import { postQuery, callForEach, isTeacher } from "./api.js";
import {
  inCourseOrder,
  loadSkills,
  skillAndCourse,
  skillMatches,
  skillName,
  withSkillIds,
} from "./catalogue.js";
import { className, classPicker, loadClasses } from "./classes.js";
import { downloadCsv } from "./csv.js";
import { count, plural } from "./format.js";
import { heatmap } from "./heatmap.js";
import { noSkills, noStudents } from "./guidance.js";
import { panel, loadPages, arrayPages } from "./loading.js";
import { latestAnswer } from "./lookup.js";
import {
  box,
  button,
  card,
  empty,
  field,
  fill,
  form,
  h,
  heading,
  link,
  note,
  notice,
} from "./parts.js";
import { STATUSES, statusLegend, withStatus } from "./status.js";
import { studentPages } from "./students.js";

const PAGE_STUDENTS = 100;
const MAX_COLUMNS = 40;
const LONGEST_ID = 512;
const BATCH_CELLS = 5000; // students times skills in one call, so that it is answered in good time

// Without `skills`, every skill is asked for. Of a large course, those that nobody has begun are
// left out.
async function withMastery(ids, skills, skillCount) {
  const students = [];
  const size = Math.min(PAGE_STUDENTS, Math.ceil(BATCH_CELLS / skillCount));
  const names = skills && [...new Set(skills.map((id) => skillAndCourse(id).skill))];
  const wanted = new Set(skills);
  for (let start = 0; start < ids.length; start += size) {
    students.push(
      ...(
        await postQuery("mastery/batch", {
          student_ids: ids.slice(start, start + size),
          skills: names,
          practised: skillCount > MAX_COLUMNS,
        })
      ).students,
    );
  }
  return students.map(({ student_id: id, name, skills: rows }) => {
    const mastery = withSkillIds(rows).filter((s) => !skills || wanted.has(s.skill));
    return { id, name, skills: mastery, bySkill: new Map(mastery.map((s) => [s.skill, s])) };
  });
}

const countStruggling = (students, id) =>
  students.filter((student) => student.bySkill.get(id)?.status === "struggling").length;

// Returns the skills: first those that the most students struggle with, and then the most
// practised.
function rankSkills(students) {
  const attempts = new Map();
  for (const s of students.flatMap((student) => student.skills))
    attempts.set(s.skill, (attempts.get(s.skill) ?? 0) + s.attempts);
  const strugglingCounts = new Map(
    [...attempts.keys()].map((id) => [id, countStruggling(students, id)]),
  );
  return [...attempts.keys()].sort(
    (a, b) =>
      strugglingCounts.get(b) - strugglingCounts.get(a) || attempts.get(b) - attempts.get(a),
  );
}

function download(students, skills) {
  const named = students.some((student) => student.name);
  const header = [
    "student_id",
    ...(named ? ["name"] : []),
    ...skills.flatMap((id) =>
      ["status", "level", "mastery"].map((name) => `${skillName(id)}: ${name}`),
    ),
  ];
  const values = (s) => [
    STATUSES[s?.status ?? "unseen"].text,
    ...[s?.level, s?.mastery].map((share) => (s?.attempts ? Number(share.toFixed(3)) : null)),
  ];
  downloadCsv("class.csv", [
    header,
    ...students.map((student) => [
      student.id,
      ...(named ? [student.name] : []),
      ...skills.flatMap((id) => values(student.bySkill.get(id))),
    ]),
  ]);
}

function summary(students, [hardest]) {
  const needing = students.filter(
    (student) => withStatus(student.skills, "struggling").length,
  ).length;
  if (!needing) return `${plural(students.length, "student")}, and nobody is struggling.`;
  return (
    `${count(needing)} of ${plural(students.length, "student")} could use help, ` +
    `${count(countStruggling(students, hardest))} of them with ${skillName(hardest)}.`
  );
}

// An id may hold a comma or end in a space, so a piece of a pasted list is cut up only where no
// student has it.
async function pastedIds(piece) {
  const bare = piece.trim().replace(/^"([^"]*)"$/, "$1");
  if (!bare) return [];
  for (const id of new Set([piece, bare])) {
    if (id.length <= LONGEST_ID && (await latestAnswer(id))) return [{ id, known: true }];
  }
  const separator = ["\t", ";", ","].find((sign) => bare.includes(sign));
  return separator
    ? (await callForEach(bare.split(separator), pastedIds)).flat()
    : [{ id: bare, known: false }];
}

// Returns the `pages` of a pasted list's students, and perhaps a notice.
async function roster(text) {
  const pasted = (await callForEach(text.split(/\r?\n/), pastedIds)).flat();
  const [members, unknown] = [true, false].map((known) => [
    ...new Set(pasted.filter((each) => each.known === known).map((each) => each.id)),
  ]);
  const remark =
    unknown.length > 0 &&
    notice(
      `Left out, since no answers have these ids: ${unknown.join(", ")}. ` +
        "An id must match exactly, capitals too.",
    );
  return [arrayPages(members.map((id) => ({ student_id: id }))), remark];
}

// `only` is one skill's id, and `skill` a search of their names.
async function classTable({ class_id, search = "", ids, skill = "", only, sort = "help", order }) {
  const [[next, remark], allSkills] = await Promise.all([
    ids ? roster(ids) : studentPages(search, class_id),
    loadSkills(),
  ]);
  const wanted = only ? [only] : [...allSkills.keys()].filter(skillMatches(skill));
  const filter = only || skill;
  const students = [];
  const body = box("stack");
  const sorting = { sort, reversed: order === "reversed" };
  function draw(more) {
    if (!students.length)
      return fill(
        body,
        empty(
          ids
            ? "No student of this list has answered."
            : search
              ? "No student matches this search."
              : noStudents(),
        ),
      );
    const skills = rankSkills(students);
    if (!skills.length)
      return fill(
        body,
        empty(
          wanted.length > MAX_COLUMNS
            ? "These students have not begun any of these skills."
            : filter
              ? "No skill matches this filter."
              : noSkills(),
        ),
      );
    const shown = skills.slice(0, MAX_COLUMNS).sort(inCourseOrder);
    const grid = heatmap(students, shown, skills, sorting, () =>
      remember({ sort: sorting.sort, order: sorting.reversed ? "reversed" : null }),
    );
    fill(
      body,
      box(
        "heading",
        h("h2", {}, summary(students, skills)),
        button("Download CSV", () => download(grid.ordered(), skills.toSorted(inCourseOrder))),
      ),
      more &&
        notice(
          `These are the first ${count(students.length)} students by id, ` +
            "and the order and the download cover only them. Choose a class, or add more below.",
        ),
      statusLegend(),
      grid.node,
      note(
        "A figure is the student's level: a mean of their own marks in the skill, " +
          "in which recent ones count most. The sign and colour follow from it.",
      ),
      skills.length > MAX_COLUMNS &&
        note(
          `These are ${MAX_COLUMNS} of the ${count(skills.length)} skills that were begun: those ` +
            "that students struggle with, and the most practised. Filter to see others. The " +
            "download has them all.",
        ),
    );
  }
  const addMore = await loadPages(
    "class",
    next,
    ids ? Infinity : PAGE_STUDENTS,
    "Add more students",
    async (rows, more) => {
      students.push(
        ...(await withMastery(
          rows.map((row) => row.student_id),
          filter ? wanted : null,
          wanted.length,
        )),
      );
      draw(more);
    },
  );
  return [
    remark,
    only &&
      note(
        `Only the skill ${skillName(only)}. `,
        link("class", { class_id, search, ids }, "Show every skill"),
      ),
    card(null, body, addMore && box("more", addMore)),
  ];
}

export async function classView(parameters) {
  const { search, ids, skill, only } = parameters;
  const classes = await loadClasses();
  const class_id =
    parameters.class_id ?? (isTeacher() && !search ? classes[0]?.class_id : undefined);
  const row = classes.find((each) => each.class_id === class_id);
  const picker = classPicker(
    classes,
    class_id,
    (chosen) => go("class", { class_id: chosen, skill, only }),
    !(isTeacher() && row) && "Every student",
  );
  const list = h("textarea", {
    name: "ids",
    value: ids ?? "",
    rows: 5,
    ariaLabel: "Student ids",
    placeholder: "Student ids, one a line or with commas between",
    required: true,
  });
  return [
    heading(row ? className(row) : "Class", "Who needs help, and with what.", picker),
    form(
      "Show",
      (values) =>
        go("class", {
          ...values,
          class_id,
          ids: values.search ? null : ids,
          only: values.skill ? null : only,
        }),
      field("Students whose id or name has…", "search", search, { type: "search" }),
      field("Skills whose name has…", "skill", skill, { type: "search" }),
    ),
    !isTeacher() &&
      h(
        "details",
        { open: Boolean(ids) },
        h("summary", {}, "Or paste a class list"),
        form("Show the list", (values) => go("class", { ...values, skill, only }), list),
      ),
    panel(() => classTable({ ...parameters, class_id }), "Working out the class's mastery…"),
  ];
}
