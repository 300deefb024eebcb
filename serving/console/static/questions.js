// Turns a refusal that names a choice of reading flags into a question and its answers.

import { box, button, field, form, h } from "./parts.js";

const READ_OR_NOT = { keep: "Yes, read them", ignore: "No, leave them out" };
const chosenValue = ([pair]) => pair.slice(pair.indexOf("=") + 1);

// Each is [question, answers], by the refusal's code or else by the first flag that it names. An
// answer is found by its flag and value, or else by its flag.
const QUESTIONS = {
  ambiguous_columns: ["Are these columns questions?", READ_OR_NOT],
  ambiguous_rows: ["Are these rows students?", READ_OR_NOT],
  ambiguous_zeros: [
    "Have you marked all answers to these questions?",
    { keep: "Yes, a 0 is a 0", ignore: "Not yet, leave them out" },
  ],
  ambiguous_points: [
    "Is the best mark there a full mark?",
    { "max-points highest": "Yes, it is full", keep: "No, it is partial credit" },
  ],
  unknown_points: [
    "How many points is each question worth?",
    {
      "max-points": "Points of every question",
      "max-points highest": "The best mark in each is full",
      ignore: "That column is no question",
    },
  ],
  ambiguous_events: [
    "Are those rows answers?",
    { where: "No, leave them out", ignore: "Yes, they are wrong answers" },
  ],
  ambiguous_class: ["Which of them join your class?", { where: chosenValue, ignore: "All" }],
  withdrawn_answers: ["Should those marks stay?", { keep: "Yes, keep them" }],
  ambiguous_skills: ["Is that one skill?", { keep: "Yes, it is one" }],
  quiz: [
    "Which quiz is this?",
    { quiz: ([name]) => (name ? `“${name}” again` : "Name of the new quiz") },
  ],
  where: ["Which one do you want to store?", { where: chosenValue }],
  blanks: [
    "What does an empty cell mean?",
    { "blanks wrong": "Left blank, so wrong", "blanks skip": "Not asked, so leave it out" },
  ],
  "date-order": [
    "Which comes first in its dates?",
    { "date-order dmy": "The day", "date-order mdy": "The month" },
  ],
  "duration-unit": [
    "In which unit are they?",
    { "duration-unit s": "Seconds", "duration-unit ms": "Milliseconds" },
  ],
  ratings: ["Which rating means forgotten?", { "ratings 1-4": "1", "ratings 0-3": "0" }],
  sheet: ["Which sheet holds the answers?", { sheet: "Name of the sheet" }],
  column: [
    "Which column is it?",
    { column: "Heading of the column", "format matrix": "None: each row is a student" },
  ],
};

// Names from the user's file stand in quotes, as Python writes them, and may look like flags.
const QUOTED = String.raw`(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")`;
const TOKEN = new RegExp(
  String.raw`--([a-z-]+)(?: (${QUOTED}|\w+=NAME|[\w-]+))?|${QUOTED}|\. (?=[A-Z])`,
  "g",
);

const unquoted = (text) =>
  text
    .slice(1, -1)
    .replace(/\\(?:[xuU]((?<=x)\w{2}|(?<=u)\w{4}|\w{8})|(.))/g, (_, hex, sign) =>
      hex ? String.fromCodePoint(Number.parseInt(hex, 16)) : ({ n: "\n", t: "\t" }[sign] ?? sign),
    );

// Returns the sentences before the first flag, and each run of one flag with its quoted values.
function parse(message) {
  const offers = [];
  let causeEnd = 0;
  let runEnd;
  for (const { 0: token, 1: flag, 2: value = "", index } of message.matchAll(TOKEN)) {
    if (token === ". " && !offers.length) causeEnd = index + 1;
    if (!flag) continue;
    const isQuoted = /^['"]/.test(value);
    if (index !== runEnd) offers.push({ flag, word: isQuoted ? "" : value, values: [] });
    if (isQuoted) offers.at(-1).values.push(unquoted(value));
    runEnd = index + token.length + 1;
  }
  const cause = message
    .slice(0, causeEnd)
    .replace("no student_id column", "no column that is known to name the students")
    .replace("no item_id column", "no column that names each row's question");
  return { cause, offers };
}

// `answer` is given a query parameter and its values. Returns nothing if no choice is named.
export function question({ code, message }, answer) {
  const { cause, offers } = parse(message);
  const [asked, labels] = QUESTIONS[code] ?? QUESTIONS[offers[0]?.flag] ?? [];
  if (!asked) return null;
  const controls = offers.map(({ flag, word, values }) => {
    const give = (given) => answer(flag.replaceAll("-", "_"), given);
    const fixed = labels[`${flag} ${word}`];
    if (fixed) return button(fixed, () => give([word]));
    const label = typeof labels[flag] === "function" ? labels[flag](values) : labels[flag];
    if (!label || values.length) return label && button(label, () => give(values));
    const prefix = word.endsWith("=NAME") ? word.slice(0, -"NAME".length) : "";
    const input = field(label, "typed", "", { required: true });
    return form("Use this", ({ typed }) => give([prefix + typed.trim()]), input);
  });
  return h(
    "div",
    { className: "stack", onchange: (event) => event.stopPropagation() },
    h("p", { className: "notice", role: "alert" }, cause, " ", h("b", {}, asked)),
    box("actions", controls),
  );
}
