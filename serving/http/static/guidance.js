// What to do next, for the views that have nothing to show yet.

import { command } from "./parts.js";

export const addAnswers = () => ["Import a log or a quiz export with ", command("tutortrace import FILE"), ", or have your app send answers to ", command("POST /v1/interactions")];
export const addItems = () => ["Add the items' text and skills with ", command("tutortrace import --items FILE")];
export const addSkills = () => ["Add the skills' names and prerequisites with ", command("tutortrace import --skills FILE")];
export const train = () => ["Train a model with ", command("tutortrace train --promote")];
export const noStudents = () => ["No student has answered yet. ", addAnswers()];
export const noSkills = () => ["No item has a skill yet. ", addItems()];
