// How a class would do on a quiz, and what each student should practise for it.

import { go } from "./address.js";
import { postQuery } from "./api.js";
import { isRetired, itemPages, loadSkills, skillId, skillName, skillsOf } from "./catalogue.js";
import { className, classPicker, currentClass, loadClasses } from "./classes.js";
import { draft, keepDraft } from "./drafts.js";
import { count, naturalOrder, percent, plural } from "./format.js";
import { parseIds } from "./idlist.js";
import { arrayPages, pagedTable, panel } from "./loading.js";
import {
  box,
  card,
  empty,
  field,
  form,
  h,
  heading,
  labelled,
  link,
  meter,
  note,
  notice,
  select,
  small,
  tiles,
} from "./parts.js";

const ITEMS_A_PAGE = 10_000;
const MAX_QUESTIONS = 200;
const PASS_MARK = 60; // per cent
const SKILLS_SHOWN = 2;
const NEARLY_SURE = 0.99;

// An upload stores its questions in the class's course, with that in front of the export's own ids.
const courseOf = ({ class_id }) => `class ${class_id}`;

// Returns each choice's label and questions. An upload makes its quiz the topic of its questions.
function quizzesOf(items) {
  const [topics, skills] = [new Map(), new Map()];
  const add = (quizzes, key, label, item) =>
    (quizzes.get(key) ?? quizzes.set(key, { label, ids: [] }).get(key)).ids.push(item.item_id);
  for (const item of items.sort((a, b) => naturalOrder(a.item_id, b.item_id))) {
    if (item.topic) {
      const id = skillId(item.topic, item.course);
      add(topics, `topic:${id}`, skillName(id), item);
    }
    for (const id of skillsOf(item) ?? [])
      add(skills, `skill:${id}`, `Skill: ${skillName(id)}`, item);
  }
  const sorted = (quizzes) => [...quizzes].sort(([, a], [, b]) => naturalOrder(a.label, b.label));
  return new Map([...sorted(topics), ...sorted(skills)]);
}

async function wholeCatalogue() {
  const [next, items] = [itemPages({}), []];
  let page;
  do {
    page = await next(ITEMS_A_PAGE);
    items.push(...page.rows);
  } while (page.more);
  return items;
}

async function wholeClass(request) {
  const students = [];
  let page = {};
  do {
    page = await postQuery("forecast", { ...request, grouped: true, cursor: page.next_cursor });
    students.push(...page.students);
  } while (page.next_cursor);
  return { students, unknown: page.unknown_items };
}

const chance = (share) =>
  share > NEARLY_SURE ? "over 99%" : share < 1 - NEARLY_SURE ? "under 1%" : percent(share);

function cellsOf({ student_id: id, name, expected, low, high, p_pass, practise }) {
  const skills = practise.slice(0, SKILLS_SHOWN).map(({ skill, course, gain }) => {
    const shown = skillId(skill, course);
    const text = `${skillName(shown)} +${Math.max(1, Math.round(100 * gain))}`;
    return Object.assign(link("skills", { id: shown, student: id }, text), { className: "badge" });
  });
  return [
    link("student", { id }, name ?? id),
    chance(p_pass),
    [meter(expected, low, high), " ", small(`likely ${percent(low)} to ${percent(high)}`)],
    box("tags", skills),
  ];
}

async function results(request, hasCatalogue) {
  const { students, unknown } = await wholeClass(request);
  if (hasCatalogue && unknown.length === new Set(request.item_ids).size)
    return notice(`No question has any of these ids: ${unknown.join(", ")}. Items lists them all.`);
  if (!students.length) return card(null, empty("This class has no students yet."));
  const sum = (name) => students.reduce((total, student) => total + student[name], 0);
  students.sort((a, b) => a.p_pass - b.p_pass || a.expected - b.expected);
  return [
    unknown.length > 0 &&
      notice(`These ids are not in the catalogue, and so have no skills: ${unknown.join(", ")}.`),
    tiles(
      [
        "Expected mean",
        percent(sum("expected") / students.length),
        plural(request.item_ids.length, "question"),
      ],
      ["Expected to pass", `${count(Math.round(sum("p_pass")))} of ${count(students.length)}`],
    ),
    card(
      null,
      await pagedTable(
        ["Student", "Chance to pass", "Expected score", "Practise"],
        arrayPages(students),
        (rows) => rows.map(cellsOf),
      ),
      note(
        "Nine scores in ten fall in the range. Beside a skill are the points, out of 100, that five " +
          "right answers in it would add. That is the model's estimate: no classroom has tested it.",
      ),
    ),
  ];
}

export async function forecast({ class_id, quiz = "", ids, day, pass = PASS_MARK }) {
  const [classes, items] = await Promise.all([loadClasses(), wholeCatalogue(), loadSkills()]);
  const row = currentClass(classes, class_id, true);
  if (!row)
    return [
      heading("Forecast"),
      card(null, empty("A forecast needs a class, and there is none yet.")),
    ];
  const otherCourses = new Set(classes.filter((each) => each !== row).map(courseOf));
  const quizzes = quizzesOf(
    items.filter((item) => !isRetired(item) && !otherCourses.has(item.course)),
  );
  const known = new Set(items.map((item) => item.item_id));
  const asStored = (id) => [id, `${courseOf(row)}/${id}`].find((each) => known.has(each)) ?? id;
  const item_ids = ids
    ? (await parseIds(ids, (id) => known.has(asStored(id)))).map(asStored)
    : (quizzes.get(quiz)?.ids ?? []);
  const show = (changes) =>
    go("forecast", { class_id: row.class_id, quiz, ids, day, pass, ...changes });
  const options = [...quizzes].map(([key, each]) => [
    key,
    `${each.label} (${count(each.ids.length)})`,
  ]);
  const draftName = `forecast ${row.class_id}`;
  const typed = draft(draftName);
  const picker = select(
    "Quiz",
    [["", ids || typed ? "The questions below" : "Choose…"], ...options],
    typed ? "" : quiz,
    () => {},
  );
  function listChanged() {
    keepDraft(draftName, list.value);
    Object.assign(picker.options[0], { text: "The questions below", selected: true });
  }
  function submit(changes) {
    keepDraft(draftName, null);
    show(changes);
  }
  const list = h("textarea", {
    name: "ids",
    value: typed ?? item_ids.join("\n"),
    oninput: listChanged,
    rows: 5,
    ariaLabel: "Question ids",
    placeholder: "Question ids, one a line or with commas between",
    required: true,
  });
  const today = new Date().toLocaleDateString("sv"); // which writes it as a date field does
  const choices = form(
    "Forecast",
    (values) => submit({ ...values, ids: values.quiz ? null : list.value }),
    labelled("Quiz", Object.assign(picker, { name: "quiz" })),
    labelled("Day", field("Day", "day", day, { type: "date", min: today })),
    labelled(
      "Pass mark, %",
      field("Pass mark, %", "pass", pass, {
        type: "number",
        min: 0,
        max: 100,
        step: "any",
        required: true,
      }),
    ),
  );
  function showListed(values) {
    if (choices.reportValidity())
      submit({ ...Object.fromEntries(new FormData(choices)), ...values, quiz: null });
  }
  const morning = new Date(`${day}T09:00`);
  const request = {
    class_id: row.class_id,
    item_ids,
    pass_mark: pass / 100,
    at: morning > Date.now() ? morning.getTime() : undefined,
  };
  return [
    heading(
      "Forecast",
      `How ${className(row)} would do on a quiz.`,
      classPicker(classes, row.class_id, (chosen) => show({ class_id: chosen })),
    ),
    Object.assign(choices, { className: "labels" }),
    h(
      "details",
      { open: Boolean(ids || typed) },
      h("summary", {}, "Or list the questions"),
      form("Forecast these", showListed, list),
    ),
    item_ids.length > MAX_QUESTIONS
      ? notice(
          `A quiz may have ${MAX_QUESTIONS} questions, and this has ${count(item_ids.length)}. Shorten the list.`,
        )
      : item_ids.length > 0 &&
        panel(() => results(request, items.length > 0), "Working out the forecast…"),
  ];
}
