// The students, by search and by page.

import { go } from "./address.js";
import { get, pages } from "./api.js";
import { classPicker, currentClass, loadClasses } from "./classes.js";
import { count } from "./format.js";
import { noMatch, noStudents } from "./guidance.js";
import { pagedTable } from "./loading.js";
import { lookUp } from "./lookup.js";
import { box, card, field, form, heading, link, small, relativeTime } from "./parts.js";

// Returns the `pages` of a search, and perhaps a notice.
export async function studentPages(typed, class_id) {
  const isFound = async (search) =>
    search === search.trim() ||
    (await get("students", { search, class_id, limit: 1 })).students.length > 0;
  const [search, , remark] = await lookUp(typed, isFound, Boolean);
  return [pages("students", "students", { search, class_id }), remark];
}

export const studentLabel = (id, name) =>
  box("label", link("student", { id }, name ?? id), name && small(id));

export async function students({ search = "", class_id }) {
  const classes = await loadClasses();
  currentClass(classes, class_id);
  const [next, remark] = await studentPages(search, class_id);
  const cells = (rows) =>
    rows.map(({ student_id: id, name, answers, last_answer: last }) => [
      studentLabel(id, name),
      count(answers),
      relativeTime(last),
    ]);
  const list = await pagedTable(
    ["Student", "Answers", "Last answer"],
    next,
    cells,
    search ? noMatch() : noStudents(class_id),
  );
  return [
    heading(
      "Students",
      search && link("class", { search, class_id }, "See these students as a class"),
      classPicker(
        classes,
        class_id,
        (chosen) => go("students", { search, class_id: chosen }),
        "Every student",
      ),
    ),
    form(
      "Search",
      (values) => go("students", { ...values, class_id }),
      field("Student id or name, or a part of it", "search", search, { type: "search" }),
    ),
    remark,
    card(null, list),
  ];
}
