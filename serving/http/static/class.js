// A class at a glance: students by skills. A class is a search of ids, or a list of them.

import { go, remember } from "./address.js";
import { ask } from "./api.js";
import { inCourseOrder, loadSkills, skillMatches, skillName } from "./catalogue.js";
import { downloadCsv } from "./csv.js";
import { count, plural } from "./format.js";
import { heatmap } from "./heatmap.js";
import { noSkills, noStudents } from "./guidance.js";
import { moreButton, panel } from "./loading.js";
import { box, button, card, empty, field, fill, form, h, heading, note, notice } from "./parts.js";
import { statusLegend, withStatus } from "./status.js";
import { studentPages } from "./students.js";

const STUDENTS = 100, COLUMNS = 40;
const BATCH_CELLS = 5000; // students times skills in one call, so that it is answered in good time

// Without `skills`, every skill is asked for. Of a large course, those that nobody has begun are left out.
async function withMastery(ids, skills, skillCount) {
  const students = [], size = Math.min(STUDENTS, Math.ceil(BATCH_CELLS / skillCount));
  for (let start = 0; start < ids.length; start += size) {
    students.push(...(await ask("mastery/batch", { student_ids: ids.slice(start, start + size), skills, practised: skillCount > COLUMNS })).students);
  }
  return students.map(({ student_id: id, skills }) => ({ id, skills, bySkill: new Map(skills.map((s) => [s.skill, s])) }));
}

// Returns the skills, the class's most practised first.
function practised(students) {
  const attempts = new Map();
  for (const s of students.flatMap((student) => student.skills)) attempts.set(s.skill, (attempts.get(s.skill) ?? 0) + s.attempts);
  return [...attempts.keys()].sort((a, b) => attempts.get(b) - attempts.get(a));
}

function download(students, skills) {
  const header = ["student_id", ...skills.flatMap((id) => [`${skillName(id)}: status`, `${skillName(id)}: mastery`])];
  const values = (s) => [s?.status ?? "unseen", s?.attempts ? Number(s.mastery.toFixed(3)) : null];
  downloadCsv("class.csv", [header, ...students.map((student) => [student.id, ...skills.flatMap((id) => values(student.bySkill.get(id)))])]);
}

function summary(students, skills) {
  const struggling = (id) => students.filter((student) => student.bySkill.get(id)?.status === "struggling").length;
  const [hardest, number] = skills.map((id) => [id, struggling(id)]).reduce((a, b) => (b[1] > a[1] ? b : a));
  const needing = students.filter((student) => skills.some((id) => student.bySkill.get(id)?.status === "struggling")).length;
  if (!needing) return `${plural(students.length, "student")}, and nobody is struggling.`;
  return `${count(needing)} of ${plural(students.length, "student")} could use help, ${count(number)} of them with ${skillName(hardest)}.`;
}

async function roster(ids) {
  const unique = [...new Set(ids.split("\n").map((id) => id.trim()).filter(Boolean))];
  return [async () => ({ rows: unique.map((id) => ({ student_id: id })), more: false }), null];
}

async function sheet({ search = "", ids, skill: filter = "", sort = "help", order }) {
  const [[next, remark], known] = await Promise.all([ids ? roster(ids) : studentPages(search, STUDENTS), loadSkills()]);
  const wanted = [...known.keys()].filter(skillMatches(filter));
  const students = [], body = box("stack"), sorting = { sort, reversed: order === "reversed" };
  let page = null; // is kept until it is drawn, so that a failure skips no students
  async function extend() {
    page ??= await next();
    students.push(...(await withMastery(page.rows.map((row) => row.student_id), filter ? wanted : null, wanted.length)));
    const { more } = page;
    page = null;
    draw(more);
    return more;
  }
  function draw(more) {
    if (!students.length) return fill(body, empty(search ? "No student's id matches this search." : noStudents()));
    const skills = practised(students);
    if (!skills.length) return fill(body, empty(wanted.length > COLUMNS ? "These students have not begun any of these skills." : filter ? "No skill matches this filter." : noSkills()));
    const shown = skills.slice(0, COLUMNS).sort(inCourseOrder);
    const grid = heatmap(students, shown, skills, sorting, () => remember({ sort: sorting.sort, order: sorting.reversed ? "reversed" : null }));
    const unknown = ids ? students.filter((student) => withStatus(student.skills, "unseen").length === student.skills.length) : [];
    fill(
      body,
      box("heading", h("h2", {}, summary(students, skills)), button("Download CSV", () => download(grid.ordered(), skills.toSorted(inCourseOrder)))),
      more && notice(`These are the first ${count(students.length)} students by id, and the order and the download cover only them. Search for your class, or add more below.`),
      unknown.length > 0 && notice(`No answers on these skills from: ${unknown.map((student) => student.id).join(", ")}.`),
      statusLegend(),
      grid.node,
      note("The sign and colour follow the student's own answers in the skill. A figure is their predicted chance of a right answer."),
      skills.length > COLUMNS && note(`The ${COLUMNS} most practised of the ${count(skills.length)} skills that were begun. Filter to see others. The download has them all.`),
    );
  }
  const more = await extend();
  return [remark, card(null, body, more && box("more", moreButton("Add more students", extend)))];
}

export function classView(parameters) {
  const { search, ids, skill } = parameters;
  const list = h("textarea", { name: "ids", value: ids ?? "", rows: 5, ariaLabel: "Student ids, one a line", placeholder: "Student ids, one a line", required: true });
  return [
    heading("Class", "Who needs help, and with what. Bookmark the page to keep a class."),
    form(
      "Show",
      (values) => go("class", { ...values, ids: values.search ? null : ids }),
      field("Students whose id has…", "search", search, { type: "search" }),
      field("Skills whose name has…", "skill", skill, { type: "search" }),
    ),
    h("details", { open: Boolean(ids) }, h("summary", {}, "Or paste a class list"), form("Show the list", (values) => go("class", { ...values, skill }), list)),
    panel(() => sheet(parameters), "Working out the class's mastery…"),
  ];
}
