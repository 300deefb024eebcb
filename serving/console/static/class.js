// A class at a glance: students by skills. A search or a pasted list can stand in for a class.

import { go, remember } from "./address.js";
import { callForEach, errorMessage, get, isTeacher } from "./api.js";
import { inCourseOrder, loadSkills, skillMatches, skillName } from "./catalogue.js";
import { className, classPicker, currentClass, loadClasses } from "./classes.js";
import { downloadCsv } from "./csv.js";
import { count, plural } from "./format.js";
import { heatmap } from "./heatmap.js";
import { noMatch, noSkills, noStudents } from "./guidance.js";
import { fitsAnId, parseIds } from "./idlist.js";
import { panel, loadPages, arrayPages } from "./loading.js";
import { latestAnswer } from "./lookup.js";
import {
  box,
  button,
  card,
  empty,
  field,
  form,
  h,
  heading,
  link,
  note,
  notice,
  small,
  toast,
} from "./parts.js";
import { MAX_RANKED, inOrder, rank, withMastery } from "./ranking.js";
import { LEVEL_MEANS, STATUSES } from "./status.js";
import { studentPages } from "./students.js";

const PAGE_STUDENTS = 100;
const MAX_COLUMNS = 40;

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

// `ordered` gives the whole class, whatever part of it the table shows.
function downloadButton(ordered, skills) {
  const node = button("Download CSV", async () => {
    if (node.ariaDisabled) return;
    Object.assign(node, { ariaDisabled: true, textContent: "Gathering…" });
    try {
      download(await withMastery(await ordered(), skills), skills);
    } catch (error) {
      toast(`Nothing was downloaded. ${errorMessage(error)}`);
    }
    Object.assign(node, { ariaDisabled: null, textContent: "Download CSV" });
  });
  return node;
}

function summary({ struggling, students, skills: [hardest] }) {
  if (!struggling) return `${plural(students.length, "student")}, and nobody is struggling.`;
  return (
    `${count(struggling)} of ${plural(students.length, "student")} could use help, ` +
    `${count(hardest.struggling)} of them with ${skillName(hardest.skill)}.`
  );
}

// Returns the ids of a pasted list's students, and perhaps a notice.
async function pastedStudents(text) {
  const ids = await parseIds(text, latestAnswer);
  const latest = await callForEach(ids, (id) => fitsAnId(id) && latestAnswer(id));
  const unknown = ids.filter((_, place) => !latest[place]);
  const remark =
    unknown.length > 0 &&
    notice(
      `Left out, since no answers have these ids: ${unknown.join(", ")}. ` +
        "An id must match exactly, capitals too.",
    );
  return [ids.filter((_, place) => latest[place]), remark];
}

// The same for a search. It stops once there are too many to rank.
async function foundStudents(search, class_id) {
  const [next, remark] = await studentPages(search, class_id);
  const ids = [];
  let page;
  do {
    page = await next(MAX_RANKED + 1 - ids.length);
    ids.push(...page.rows.map((row) => row.student_id));
  } while (page.more && ids.length <= MAX_RANKED);
  return [ids, remark];
}

// The whole class is ranked and sorted, and mastery is loaded for the rows that are shown.
async function rankedTable(who, ranking, skills, sorting) {
  // The skills that need help come first, so that they are in view without scrolling.
  const struggled = new Set(ranking.skills.filter((s) => s.struggling).map((s) => s.skill));
  const shown = skills
    .slice(0, MAX_COLUMNS)
    .sort((a, b) => struggled.has(b) - struggled.has(a) || inCourseOrder(a, b));
  const ordered = () => inOrder(ranking.students, who, sorting);
  const loaded = new Map();
  let latestListId = 0;
  async function list() {
    const listId = ++latestListId;
    const students = [];
    const part = small();
    async function add(rows) {
      const missing = rows.filter(({ id }) => !loaded.has(id));
      for (const student of await withMastery(missing, shown)) loaded.set(student.id, student);
      students.push(...rows.map(({ id }) => loaded.get(id)));
      part.textContent =
        students.length < ranking.students.length
          ? `These are the first ${count(students.length)} students in this order. The count, ` +
            `the order and the download cover all ${count(ranking.students.length)}.`
          : "";
      if (listId === latestListId) grid.show(students);
    }
    const next = arrayPages(await ordered());
    const more = await loadPages("class", next, PAGE_STUDENTS, "Add more students", add);
    return more && box("more", more, part);
  }
  const grid = heatmap(shown, sorting, () => {
    remember({ sort: sorting.sort, order: sorting.reversed ? "reversed" : null });
    footer.reload();
  });
  // The table must have its rows when it is first shown, or it could not keep the reader's place.
  const firstList = [await list()];
  const footer = panel(() => (firstList.length ? firstList.pop() : list()));
  return [
    box(
      "heading",
      h("h2", {}, summary(ranking)),
      downloadButton(ordered, skills.toSorted(inCourseOrder)),
    ),
    grid.nodes,
    footer,
    note(`The figures are levels. ${LEVEL_MEANS}`),
    skills.length > MAX_COLUMNS &&
      note(
        `These are ${MAX_COLUMNS} of the ${count(skills.length)} skills that were begun: those ` +
          "that students struggle with, and the most practised. Filter to see others. The " +
          "download has them all.",
      ),
  ];
}

// `only` is one skill's id, and `skill` a search of their names.
async function classBody(who, { class_id, search, ids, skill = "", only, sort = "help", order }) {
  if (who.student_ids?.length > MAX_RANKED)
    return empty(
      `Over ${count(MAX_RANKED)} students are too many to rank. Choose a class, or search.`,
    );
  const allSkills = await loadSkills();
  const wanted = only ? [only] : [...allSkills.keys()].filter(skillMatches(skill));
  const filter = only || skill;
  const ranking = await rank(who, filter ? wanted : null);
  if (!ranking.students.length)
    return empty(
      ids ? "No student of this list has answered." : search ? noMatch() : noStudents(class_id),
    );
  // Skills that nobody has begun are left out of a large course, and so are other courses.
  const isLarge = wanted.length > MAX_COLUMNS;
  const courses = new Set(ranking.skills.map((s) => s.course));
  const isTaken = (row) => row?.items && (!courses.size || courses.has(row.course));
  const others = isLarge ? [] : wanted.filter((id) => isTaken(allSkills.get(id)));
  const skills = [...new Set([...ranking.skills.map((s) => s.skill), ...others])];
  if (skills.length)
    return rankedTable(who, ranking, skills, { sort, reversed: order === "reversed" });
  if (isLarge) return empty("These students have not begun any of these skills.");
  return empty(filter ? "No skill matches this filter." : noSkills());
}

async function untaggedRemark(class_id) {
  const { total, not_editable: others } = await get("items/suggestions", { limit: 1 });
  return (
    total + others > 0 &&
    notice(
      `Without a skill, and so not counted here: ${plural(total + others, "question")}. `,
      link("tagging", { class_id }, "Open Tagging"),
    )
  );
}

async function classTable(parameters) {
  const { class_id, search = "", ids, only } = parameters;
  const isWholeClass = class_id && !search && !ids;
  const [student_ids, remark] = isWholeClass
    ? []
    : await (ids ? pastedStudents(ids) : foundStudents(search, class_id));
  const [body, untagged] = await Promise.all([
    classBody(isWholeClass ? { class_id } : { student_ids }, parameters),
    untaggedRemark(class_id),
  ]);
  return [
    remark,
    untagged,
    only &&
      note(
        `Only the skill ${skillName(only)}. `,
        link("class", { class_id, search, ids }, "Show every skill"),
      ),
    card(null, body),
  ];
}

export async function classView(parameters) {
  const { search, ids, skill, only } = parameters;
  const classes = await loadClasses();
  const row = currentClass(classes, parameters.class_id, isTeacher() && !search);
  const class_id = row?.class_id;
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
