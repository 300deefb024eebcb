// Looks up an id as typed, and then trimmed, since an id may really end in a space.

import { postQuery, get, fallbackOn } from "./api.js";
import { command, link, notice } from "./parts.js";

// Returns the text that was used, what `find` gave for it, and a notice if that is not what was
// typed.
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
export const findStudent = (typed) => lookUp(typed, latestAnswer, Boolean);
export const noAnswers = (id, consequence) =>
  notice(
    "The student ",
    command(id),
    ` has no answers, so ${consequence}. An id must match exactly, capitals too. `,
    link("students", { search: id }, "Search for it"),
  );
