// The students, by search and by page.

import { go } from "./address.js";
import { pages } from "./api.js";
import { count } from "./format.js";
import { noStudents } from "./guidance.js";
import { pagedTable } from "./loading.js";
import { searchPages } from "./lookup.js";
import { card, field, form, heading, link, when } from "./parts.js";

export const studentPages = (search, size) => searchPages(search, (text) => pages("students", "students", { search: text }, size));

export async function students({ search = "" }) {
  const [next, remark] = await studentPages(search, 50);
  const cells = (rows) => rows.map(({ student_id: id, answers, last_answer: last }) => [link("student", { id }, id), count(answers), when(last)]);
  const list = await pagedTable(["Student", "Answers", "Last answer"], next, cells, search ? "No student's id matches this search." : noStudents());
  return [
    heading("Students", search && link("class", { search }, "See these students as a class")),
    form("Search", (values) => go("students", values), field("Student id, or a part of it", "search", search, { type: "search" })),
    remark,
    card(null, list),
  ];
}
