// What to do next, for the views that have nothing to show yet. A teacher is never sent to a
// terminal.

import { isTeacher } from "./api.js";
import { command, link } from "./parts.js";

const forAdmins = (...text) => !isTeacher() && text;

export const addAnswers = (class_id) => [
  link("upload", { class_id }, "Upload a quiz's export"),
  forAdmins(
    ", import a log with ",
    command("tutortrace import FILE"),
    ", or have your app send answers to ",
    command("POST /v1/interactions"),
  ),
];
export const addItems = () => [
  link("tagging", {}, "Give the questions their skills"),
  forAdmins(", or add their text and skills with ", command("tutortrace import --items FILE")),
];
export const addSkills = () =>
  forAdmins(
    "Add the skills' names and prerequisites with ",
    command("tutortrace import --skills FILE"),
  );
export const train = () => ["Train a model with ", command("tutortrace train --promote")];
export const noStudents = (class_id) => ["No student has answered yet. ", addAnswers(class_id)];
export const noMatch = () =>
  `No student ${isTeacher() ? "of your classes " : ""}matches this search.`;
export const noSkills = () => ["No item has a skill yet. ", addItems()];
