// The sortable table of students by skills.

import { skillName } from "./catalogue.js";
import { naturalOrder, percent, plural } from "./format.js";
import { box, button, fill, h, link } from "./parts.js";
import { keepScroll } from "./place.js";
import { STATUSES, sign, statusBadge, withStatus } from "./status.js";

const SKILL = "skill:"; // keeps a skill's column apart from the two others, whatever its id

function need(student, skills) {
  const started = skills.map((id) => student.bySkill.get(id)).filter((s) => s?.attempts);
  const mean = started.reduce((sum, s) => sum + s.level, 0) / started.length;
  return {
    struggling: withStatus(started, "struggling").length,
    review: withStatus(started, "review").length,
    mean: started.length ? mean : 1,
  };
}

function comparison(sort, direction, needs) {
  if (sort === "student") return (a, b) => direction * naturalOrder(a.name ?? a.id, b.name ?? b.id);
  if (sort.startsWith(SKILL)) {
    // Students who have not started the skill come last in either direction.
    const rank = (student) => {
      const s = student.bySkill.get(sort.slice(SKILL.length));
      return s?.attempts ? direction * s.level : 2;
    };
    return (a, b) => rank(a) - rank(b);
  }
  return (first, second) => {
    const a = needs.get(first);
    const b = needs.get(second);
    return direction * (b.struggling - a.struggling || b.review - a.review || a.mean - b.mean);
  };
}

function cell(student, skill) {
  const { status = "unseen", level, attempts = 0 } = student.bySkill.get(skill) ?? {};
  const detail = attempts ? `, level ${percent(level)} after ${plural(attempts, "answer")}` : "";
  const title = `${skillName(skill)}: ${STATUSES[status].text}${detail}`;
  const anchor = link(
    "student",
    { id: student.id, skill },
    sign(status),
    attempts > 0 && ` ${percent(level)}`,
  );
  return h(
    "td",
    {},
    Object.assign(anchor, { className: `status ${status}`, title, ariaLabel: title, tabIndex: -1 }),
  );
}

// Tab goes from student to student, and the arrow keys from cell to cell.
function move(event) {
  const [down, right] =
    { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key] ??
    [];
  if (down === undefined || event.altKey || event.metaKey) return;
  const from = event.target.closest("td, th");
  const row = event.currentTarget.rows[from.parentNode.sectionRowIndex + down];
  const links = [...from.parentNode.querySelectorAll("a")];
  row?.querySelectorAll("a")[links.indexOf(event.target) + right]?.focus();
  event.preventDefault();
}

// `shown` are the columns, and `counted` the skills that decide who needs help. A click changes
// `sorting`.
export function heatmap(students, shown, counted, sorting, onSort) {
  const needs = new Map(students.map((student) => [student, need(student, counted)]));
  const ordered = () =>
    students.toSorted(comparison(sorting.sort, sorting.reversed ? -1 : 1, needs));
  const rows = new Map(
    students.map((student) => {
      const { struggling, review } = needs.get(student);
      const counts = [
        ["struggling", struggling],
        ["review", review],
      ].filter(([, number]) => number);
      const badges = counts.map(([status, number]) =>
        Object.assign(statusBadge(status, number), {
          title: `${STATUSES[status].text}: ${plural(number, "skill")}`,
        }),
      );
      const name = h(
        "th",
        { scope: "row", title: student.id },
        link("student", { id: student.id }, student.name ?? student.id),
      );
      return [
        student,
        h(
          "tr",
          {},
          name,
          h("td", { className: "needs" }, badges),
          shown.map((skill) => cell(student, skill)),
        ),
      ];
    }),
  );
  const columns = [
    ["student", "Student"],
    ["help", "Needs help"],
    ...shown.map((id) => [SKILL + id, skillName(id)]),
  ];
  const headers = columns.map(([sort, title]) =>
    h(
      "th",
      { scope: "col" },
      button(
        title,
        () => {
          Object.assign(sorting, { sort, reversed: sorting.sort === sort && !sorting.reversed });
          onSort();
          arrange();
        },
        "plain",
      ),
    ),
  );
  const body = h("tbody", { onkeydown: move });
  function arrange() {
    const descending = sorting.reversed !== (sorting.sort === "help");
    for (const [column, [sort]] of columns.entries()) {
      headers[column].ariaSort =
        sort !== sorting.sort ? null : descending ? "descending" : "ascending";
    }
    fill(
      body,
      ordered().map((student) => rows.get(student)),
    );
  }
  arrange();
  const table = h(
    "table",
    { ariaLabel: "Students by skills" },
    h("thead", {}, h("tr", {}, headers)),
    body,
  );
  return { node: keepScroll("class", box("heatmap", table)), ordered };
}
