// The students, by search and by page.

import { go } from "./address.js";
import { get, pages } from "./api.js";
import { count } from "./format.js";
import { noStudents } from "./guidance.js";
import { pagedTable } from "./loading.js";
import { lookUp } from "./lookup.js";
import { card, field, form, heading, link, when } from "./parts.js";

// Returns the `pages` of a search, and perhaps a notice.
export async function studentPages(typed) {
  const isFound = async (search) => search === search.trim() || (await get("students", { search, limit: 1 })).students.length > 0;
  const [search, , remark] = await lookUp(typed, isFound, Boolean);
  return [pages("students", "students", { search }), remark];
}

export async function students({ search = "" }) {
  const [next, remark] = await studentPages(search);
  const cells = (rows) => rows.map(({ student_id: id, answers, last_answer: last }) => [link("student", { id }, id), count(answers), when(last)]);
  const list = await pagedTable(["Student", "Answers", "Last answer"], next, cells, search ? "No student's id matches this search." : noStudents());
  return [
    heading("Students", search && link("class", { search }, "See these students as a class")),
    form("Search", (values) => go("students", values), field("Student id, or a part of it", "search", search, { type: "search" })),
    remark,
    card(null, list),
  ];
}
