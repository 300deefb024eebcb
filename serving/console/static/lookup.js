// Finds what a typed id or name stands for.

import { postQuery, get, fallbackOn, pages } from "./api.js";
import { fold } from "./format.js";
import { command, link, notice } from "./parts.js";

const MAX_CANDIDATES = 1000;

// Tries an id as typed, and then trimmed, since an id may really end in a space. Returns the text
// that was used, what `find` gave for it, and a notice if that is not what was typed.
export async function lookUp(typed, find, isFound) {
  const result = await find(typed);
  const trimmed = typed.trim();
  if (isFound(result) || trimmed === typed || !trimmed) return [typed, result, null];
  return [
    trimmed,
    await find(trimmed),
    notice("Nothing matches with the spaces around it, so this is for ", command(trimmed), "."),
  ];
}

export const latestAnswer = async (id) =>
  (
    await get("interactions", { student_id: id, limit: 1, newest_first: true }).catch(
      fallbackOn(["forbidden"], { interactions: [] }),
    )
  ).interactions[0];
export const nameOf = async (id) =>
  (await postQuery("mastery/batch", { student_ids: [id], skills: [] })).students[0].name;

const words = (text) => fold(text).match(/[^\s,]+/g) ?? [];

// An upload stores an export's id as CLASS/id, and an email address perhaps as a hash.
function isKnownAs(text, { student_id: id, name }) {
  if (id === text || fold(id).endsWith(`/${fold(text)}`)) return true;
  if (text.includes("@") && /(^|\/)hmac:/.test(id)) return true;
  return Boolean(name) && words(text).every((word) => words(name).includes(word));
}

// Returns what `lookUp` does, and then all the students whom the text may stand for. It may be a
// name, or an id as an export has it. Where it fits just one student, the id returned is theirs.
export async function findStudent(typed) {
  const [text, last, remark] = await lookUp(typed, latestAnswer, Boolean);
  if (last) return [text, last, remark, [text]];
  const { rows } = await pages("students", "students", { search: text })(MAX_CANDIDATES);
  const ids = rows.filter((row) => isKnownAs(text, row)).map((row) => row.student_id);
  if (ids.includes(text)) return [text, last, remark, [text]];
  if (ids.length !== 1) return [text, last, remark, ids];
  return [ids[0], await latestAnswer(ids[0]), null, ids];
}

export const noAnswers = (id, consequence) =>
  notice(
    "The student ",
    command(id),
    ` has no answers, so ${consequence}. An id must match exactly, capitals too. `,
    link("students", { search: id }, "Search for it"),
  );
