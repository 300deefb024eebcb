// From a quiz's export to stored answers: choose it, see how it is read, settle what is ambiguous,
// store it, undo it.

import { go } from "./address.js";
import { change, errorMessage, isTeacher, pages, remove, sendFile } from "./api.js";
import { className, classPicker, currentClass, loadClasses } from "./classes.js";
import { confirmChange } from "./dialog.js";
import { draft, keepDraft } from "./drafts.js";
import { count, percent, plural, time } from "./format.js";
import { pagedTable, panel } from "./loading.js";
import {
  box,
  button,
  card,
  facts,
  failure,
  field,
  fill,
  h,
  heading,
  labelled,
  link,
  notice,
  loading,
  select,
  table,
  relativeTime,
} from "./parts.js";
import { question } from "./questions.js";

const LARGEST_MB = 16;
const FORMATS = {
  tutortrace: "A row for each answer",
  matrix: "A row for each student",
  moodle: "Moodle",
  canvas: "Canvas",
  forms: "Google or Microsoft Forms",
  blackboard: "Blackboard",
  zipgrade: "ZipGrade",
  xapi: "xAPI statements",
};
const REPEATED = ["column", "ignore", "keep", "where"];
const ENCODINGS = {
  "utf-8": "UTF-8",
  cp1252: "Western European (Excel)",
  "utf-16": "UTF-16",
  cp1250: "Central European",
  cp1251: "Cyrillic",
  cp932: "Japanese",
  gb18030: "Chinese",
};
const NO_NAMES = "upload without names";
const COLUMNS = {
  student_id: "students",
  item_id: "questions",
  correct: "results",
  timestamp: "times",
  skills: "skills",
};

// Each reading flag's label and control. The first four are asked of every file of answers.
function controls() {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const choice = (label, options, chosen) => [
    label,
    select(label, Object.entries(options), chosen, () => {}),
  ];
  const typed = (label, properties) => [
    label,
    field(label, label, "", { placeholder: "", ...properties }),
  ];
  const tick = (label, checked = false) => [label, h("input", { type: "checkbox", checked })];
  const zones = Object.fromEntries(
    ["UTC", zone, ...Intl.supportedValuesOf("timeZone")].map((name) => [
      name,
      name.replaceAll("_", " "),
    ]),
  );
  return {
    time_zone: choice("Time zone", zones, zone),
    date_order: choice("Date order", {
      "": "As the file shows",
      dmy: "Day, then month",
      mdy: "Month, then day",
    }),
    blanks: choice("Blank answers", {
      "": "As the file shows",
      wrong: "Count as wrong",
      skip: "Leave out",
    }),
    keep_names: tick("Keep the students' names", !draft(NO_NAMES)),
    format: choice("Kind of export", { "": "As the file shows", ...FORMATS }),
    encoding: choice("Text encoding", ENCODINGS),
    quiz: typed("Name of the quiz"),
    sheet: typed("Sheet of the workbook"),
    pass_mark: typed("Pass mark, from 0 to 1", { type: "number", min: 0, max: 1, step: "any" }),
    max_points: typed("Points of each question", { type: "number", min: 0, step: "any" }),
    ignore: typed("Column to leave out"),
    where: typed("Only rows with COLUMN=VALUE"),
    ...Object.fromEntries(
      Object.entries(COLUMNS).map(([name, noun]) => [
        `column ${name}`,
        typed(`Column of the ${noun}`),
      ]),
    ),
    skip_bad_rows: tick("Skip rows that cannot be read"),
    append: tick("These answers are all new"),
  };
}

// The time zone and the choice about names are the uploader's. The others describe one file.
function resetChoices(choices) {
  for (const [name, [, fresh]] of Object.entries(controls()))
    if (name !== "time_zone")
      Object.assign(choices[name][1], { value: fresh.value, checked: fresh.checked });
}

// `answers` are those given to the service's questions, and outrank the controls.
function flagsOf(choices, answers) {
  const values = Object.entries(choices).map(([name, [, input]]) => [
    name,
    input.type === "checkbox" ? input.checked || "" : input.value.trim(),
  ]);
  const column = values
    .filter(([name, value]) => name.startsWith("column ") && value)
    .map(([name, value]) => `${name.slice("column ".length)}=${value}`);
  const others = values.filter(([name]) => !name.startsWith("column "));
  const flags = { ...Object.fromEntries(others), column };
  for (const [name, given] of answers)
    flags[name] = REPEATED.includes(name) ? [flags[name] ?? [], given].flat() : given;
  return flags;
}

const COLUMN_FLAG = /--column (\w+)=\S*\w/;
const OTHER_FLAG = /--([a-z-]+)(?: (dmy|mdy|skip|wrong|matrix|cp1252|utf-16|[A-Z][A-Z=]*)\b)?/;
const FLAG = new RegExp(`(?:[Gg]ive )?(?:${COLUMN_FLAG.source}|${OTHER_FLAG.source})`, "g");

// The service's messages name flags. Here they name the controls, which are then marked.
function flagsToLabels(text, choices, mark) {
  return text.replace(FLAG, (flag, column, name, value) => {
    const [label, input] = choices[column ? `column ${column}` : name.replaceAll("-", "_")] ?? [];
    if (!label) return flag;
    mark?.(input);
    const option = [...(input.options ?? [])].find((each) => each.value === value);
    const verb = /^give/i.test(flag) ? `${flag[0] === "G" ? "S" : "s"}et ` : "";
    return `${verb}“${label}${option ? `: ${option.text}` : ""}”`;
  });
}

function questionCount({ items, items_without_entry: unknown }) {
  if (!unknown) return `${count(items)}, all stored before`;
  return `${count(items)}, ${unknown === items ? "all" : `${count(unknown)} of them`} new`;
}

// An admin's class list may name each student's class.
const destination = (file, row) =>
  file.columns.class_id
    ? `As the column ${file.columns.class_id} says: ${count(file.classes)} in all`
    : row
      ? className(row)
      : "None";

function dryRunSummary(reply, choices, row) {
  const { files, notes, bad_rows: bad } = reply;
  const [file] = files;
  const answers = file.format !== "roster" && [
    ["Questions", questionCount(file)],
    ["Questions' ids from", file.columns.item_id],
    ["Answers", `${count(file.answers)}, of which ${percent(file.share_correct)} are right`],
    ["New answers", count(reply.stored)],
    ["With changed marks", count(reply.changed)],
    ["Stored already", count(reply.duplicates)],
    ["Blank answers", count(file.blanks.count)],
    [
      "Time",
      file.first
        ? [...new Set([time(file.first), time(file.last)])].join(" to ")
        : "The file has no times",
    ],
  ];
  return [
    facts([
      ["Class", destination(file, row)],
      [
        "Quiz",
        file.quiz ?? (file.format === "matrix" ? "The headings are the questions' ids" : null),
      ],
      ["Read as", FORMATS[file.format] ?? file.format],
      ["Students", count(file.students)],
      ["New to the class", reply.newcomers ? count(reply.newcomers) : null],
      ["Students' ids from", file.columns.student_id],
      ["Names to keep", reply.names ? count(reply.names) : null],
      ...(answers || [["With a name", count(file.names)]]),
    ]),
    row?.students > 0 &&
      reply.newcomers === file.students &&
      notice(
        "None of these students is in the class yet. If they should be, check the class, and " +
          "that this file gives them the same ids as your earlier ones.",
      ),
    notes.map((text) =>
      h(
        "p",
        { className: text.startsWith("Warning") ? "notice" : "note" },
        flagsToLabels(text, choices),
      ),
    ),
    bad &&
      table(
        ["Line", "Why it is skipped"],
        bad.map((row) => [row.line, flagsToLabels(row.problem, choices)]),
      ),
  ];
}

// `accounts` has the id that a teacher's upload gave to each of the file's students.
function sameStudentsQuestion(accounts, onJoined, store) {
  const pairs = Object.entries(accounts);
  async function join() {
    fill(choices, loading("Joining…"));
    try {
      for (const [into, student_id] of pairs) await change("students/merge", { student_id, into });
      onJoined();
    } catch (error) {
      fill(choices, failure(errorMessage(error)));
    }
  }
  const choices = box(
    "actions",
    button("Yes, join their accounts", join),
    button("No, store them as others", store),
  );
  const text =
    `The class has ${plural(pairs.length, "student")} of this file from a teacher's upload, such as ` +
    `“${pairs[0][0]}” under the id “${pairs[0][1]}”. Joining their accounts cannot be undone. `;
  return [notice(text, h("b", {}, "Are they the same people?")), choices];
}

function storedSummary(done, row) {
  const class_id = row?.class_id;
  const { quiz } = done.files[0];
  if (done.files[0].format === "roster")
    return h(
      "p",
      { className: "notice good", role: "status" },
      `Stored ${plural(done.members, "student")}. `,
      link("students", { class_id }, "See them"),
    );
  const changes = done.changed > 0 && ` Brought ${plural(done.changed, "mark")} up to date.`;
  const repeats = done.duplicates > 0 && ` ${count(done.duplicates)} were stored already.`;
  const untagged = done.files[0].items_without_skills;
  return [
    h(
      "p",
      { className: "notice good", role: "status" },
      `Stored ${plural(done.stored, "answer")}${quiz ? ` to “${quiz}”` : ""}${row ? ` for ${className(row)}` : ""}.`,
      changes,
      repeats,
    ),
    box(
      "actions",
      untagged > 0 &&
        button(
          `Give ${plural(untagged, "question")} their skills`,
          () => go("tagging", { class_id }),
          "primary",
        ),
      link("class", { class_id }, "See the class"),
    ),
  ];
}

function uploader(row, isRoster, onStored) {
  const choices = controls();
  const fields = Object.values(choices).map(([label, input]) => labelled(label, input));
  const outcome = box("stack");
  const chooser = h("input", { type: "file", ariaLabel: "File" });
  const more = h(
    "details",
    {},
    h("summary", {}, "More choices"),
    box(
      "choices",
      isRoster
        ? [choices.encoding, choices.sheet, choices.where].map(([, input]) => input.parentNode)
        : fields.slice(4),
    ),
  );
  const settings = h(
    "div",
    { className: "stack", hidden: true },
    !isRoster && box("choices", fields.slice(0, row ? 4 : 3)), // only a class's members have names
    more,
  );
  let latestSendId = 0;
  let answers = []; // pairs of a flag and its values, which hold for the chosen file only
  function answer(name, values) {
    answers.push([name, values]);
    send(true);
  }
  function forgetAnswers() {
    answers = [];
    send(true);
  }
  function changed({ target }) {
    if (target === chooser) resetChoices(choices);
    if (target === choices.keep_names[1]) keepDraft(NO_NAMES, !target.checked);
    answers = answers.filter(([name]) => target !== chooser && target !== choices[name]?.[1]);
    send(true);
  }
  function mark(input) {
    input.ariaInvalid = true;
    if (more.contains(input)) more.open = true;
  }
  async function send(isDryRun) {
    const [file] = chooser.files;
    const sendId = ++latestSendId;
    settings.hidden = !file;
    for (const [, input] of Object.values(choices)) input.ariaInvalid = null;
    if (!file) return fill(outcome);
    if (!file.size) return fill(outcome, failure("This file is empty."));
    if (file.size > LARGEST_MB * 2 ** 20)
      return fill(outcome, failure(`A file may have up to ${LARGEST_MB} MB. Upload it in parts.`));
    fill(outcome, loading(isDryRun ? "Reading the file…" : "Storing…"));
    node.inert = !isDryRun;
    const again = answers.length > 0 && button("Ask me again", forgetAnswers);
    let content;
    try {
      const reply = await sendFile(file, {
        ...flagsOf(choices, answers),
        class_id: row?.class_id,
        roster: isRoster,
        dry_run: isDryRun,
      });
      const store = () => send(false);
      content = isDryRun
        ? [
            dryRunSummary(reply, choices, row),
            Object.keys(reply.uploaded_accounts ?? {}).length
              ? sameStudentsQuestion(reply.uploaded_accounts, () => send(true), store)
              : box("actions", button("Store", store, "primary"), again),
          ]
        : storedSummary(reply, row);
      settings.hidden = !isDryRun;
      if (!isDryRun) chooser.value = "";
    } catch (error) {
      const outcomeIsKnown = isDryRun || error.status < 500;
      if (choices[error.field] && sendId === latestSendId) mark(choices[error.field][1]);
      if (/, line \d/.test(error.message)) more.open = true;
      const refusal =
        (error.status < 500 && question(error, answer)) ||
        failure(
          `${flagsToLabels(errorMessage(error), choices, sendId === latestSendId ? mark : null)} ` +
            (outcomeIsKnown ? "Nothing was stored." : "See below whether it was stored."),
        );
      content = [refusal, again && box("actions", again)];
    }
    node.inert = false;
    if (sendId === latestSendId) fill(outcome, content);
    if (!isDryRun) onStored();
  }
  const hint = isRoster
    ? "A table with a column of student ids and one of names. A quiz's export often has both."
    : "Moodle's Grades report, Canvas's Student Analysis, a form's responses, or a table of marks.";
  const node = h(
    "div",
    { className: "stack", onchange: changed },
    labelled(hint, chooser),
    settings,
    outcome,
  );
  return node;
}

function undoButton({ id, file, members, class_id }) {
  const isRoster = members != null;
  const explain = () =>
    h(
      "p",
      {},
      isRoster
        ? "The students whom this list added leave the class, and earlier names come back."
        : "This removes its answers, except those that another upload holds too, and puts back " +
            "the marks that it changed.",
    );
  async function run() {
    const undone = await remove("imports", { import_id: id });
    if (isRoster) return `${plural(undone.members, "student")} left the class.`;
    const marks = undone.restored > 0 ? ` Put back ${plural(undone.restored, "mark")}.` : "";
    if (!undone.removed && !marks) return "Its answers stay, since other uploads hold them too.";
    return `Removed ${plural(undone.removed, "answer")}.${marks}`;
  }
  const title = `Undo ${file}${class_id ? ` of ${class_id}` : ""}?`;
  return button("Undo", () => confirmChange({ title, action: "Undo", explain, run, danger: true }));
}

function importOutcome({ stored, changed, members }) {
  if (stored == null) return "Not finished";
  if (members != null) return plural(members, "student");
  return plural(stored, "answer") + (changed > 0 ? `, ${count(changed)} changed` : "");
}

export async function upload({ class_id: wanted, kind }) {
  const classes = await loadClasses();
  const chosenClass = currentClass(classes, wanted, isTeacher());
  const class_id = chosenClass?.class_id;
  const cells = (rows) =>
    rows.map((row) => [
      row.file,
      row.class_id,
      count(row.id),
      relativeTime(row.started_at),
      importOutcome(row),
      undoButton(row),
    ]);
  const earlier = panel(() =>
    pagedTable(
      ["File", "Class", "Import", "When", "Stored", "Actions"],
      pages("imports", "imports", { class_id }),
      cells,
      "Nothing yet.",
      10,
    ),
  );
  const kinds = select(
    "What the file holds",
    [
      ["", "Answers"],
      ["roster", "A class list with names"],
    ],
    kind,
    (chosen) => go("upload", { class_id, kind: chosen }),
  );
  return [
    heading(
      "Upload",
      "Nothing is stored until you have seen how the file is read.",
      box(
        "actions",
        kinds,
        classPicker(
          classes,
          class_id,
          (chosen) => go("upload", { class_id: chosen, kind }),
          !isTeacher() && "No class",
        ),
      ),
    ),
    card(null, uploader(chosenClass, kind === "roster", earlier.reload)),
    card("Stored so far", earlier),
  ];
}
