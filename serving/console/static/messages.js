// The service names the field that it refuses, as a programmer knows it. These put that in words
// for the person at the screen.

import { codeToWords } from "./format.js";

const FIELDS = {
  add: "A student's id",
  remove: "A student's id",
  student_id: "A student's id",
  student_ids: "The list of students",
  class_id: "A class's id",
  item_id: "A question's id",
  item_ids: "The list of questions",
  items: "The list of questions",
  skills: "The list of skills",
  keys: "The list of right responses",
  quiz: "The name of the quiz",
  max_points: "The number of points",
  where: "The choice of rows",
  ignore: "The column to leave out",
  days: "The period",
  at: "The day",
  before: "The time",
  to: "The new name",
};
const ENTRIES = {
  student_ids: "A student's id",
  item_ids: "A question's id",
  skills: "A skill's name",
  keys: "A response",
};
// The first that matches a reason gives the rest of the sentence.
const REASONS = [
  [/^String should have at most (\d+).*/, "may have at most $1 characters"],
  [/^\w+ should have at most (\d+).*/, "may have at most $1 entries"],
  [/^(\w+ should have at least 1 |Field required).*/, "must not be empty"],
  [/^Input should be less than or equal to (.+)/, "may be at most $1"],
  [/^Input should be greater than or equal to (.+)/, "must be at least $1"],
  [/^Input should be a (valid|finite) (number|integer).*/, "must be a number"],
  [/^must be ISO 8601.*/, "is not a date"],
  [/^(?:it )?((?:must|is) .+)/, "$1"],
  [/^(write it .+)/, "is not valid: $1"],
  [/^.*/s, "is not valid"],
];
const WHOLE_REQUESTS = {
  "give either keys or undo": "Tick at least one response.",
  "a student is both added and removed": "A student cannot be both added and removed.",
};
const FIELD_PREFIX = /^(?:student_id|class_id|keys|into|skill|course|cursor|shared|features): (.)/;

// `field` is a path such as items[0].skills[2], and only a problem of validation has one.
export function plainMessage({ detail, field }) {
  if (!field) return detail.replace(FIELD_PREFIX, (_, letter) => letter.toUpperCase());
  const reason = detail.slice(`${field}: `.length);
  if (Object.hasOwn(WHOLE_REQUESTS, reason)) return WHOLE_REQUESTS[reason];
  const [, name = "body", index] = field.match(/(\w+)(\[\d+\])?$/) ?? [];
  const subject =
    (index && ENTRIES[name]) ||
    FIELDS[name] ||
    (name === "body" ? "What was entered" : `The ${codeToWords(name).toLowerCase()}`);
  const [pattern, words] = REASONS.find(([each]) => each.test(reason));
  return `${subject} ${reason.replace(pattern, words)}.`;
}
