// The sortable table of students by skills.

import { skillName } from "./catalogue.js";
import { percent, plural } from "./format.js";
import { box, button, fill, h, link, small } from "./parts.js";
import { keepScroll } from "./place.js";
import { BY_SKILL } from "./ranking.js";
import { STATUSES, sign, statusBadge, statusLegend, stillNeeded } from "./status.js";

function cell(student, skill) {
  const mastery = student.bySkill.get(skill) ?? {};
  const { status = "unseen", level, attempts = 0 } = mastery;
  const [shortNeed, need] = stillNeeded(mastery);
  const detail = attempts ? `, level ${percent(level)} after ${plural(attempts, "answer")}` : "";
  const title = `${skillName(skill)}: ${STATUSES[status].text}${detail}${need ? `, ${need}` : ""}`;
  const anchor = link(
    "student",
    { id: student.id, skill },
    sign(status),
    attempts > 0 && ` ${percent(level)}`,
    shortNeed && small(shortNeed),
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

function row(student, skills) {
  const badges = ["struggling", "review"]
    .filter((status) => student[status])
    .map((status) =>
      Object.assign(statusBadge(status, student[status]), {
        title: `${STATUSES[status].text}: ${plural(student[status], "skill")}`,
      }),
    );
  return h(
    "tr",
    {},
    h(
      "th",
      { scope: "row", title: student.id },
      link("student", { id: student.id }, student.name ?? student.id),
    ),
    h("td", { className: "needs" }, badges),
    skills.map((skill) => cell(student, skill)),
  );
}

// A button that says how many columns lie beyond the right edge, and scrolls on to them.
function scrollHint(scroller, headers) {
  const step = () => scroller.clientWidth - headers[0].offsetWidth - headers.at(-1).offsetWidth;
  const hint = button("", () => scroller.scrollBy(step(), 0), "plain");
  function update() {
    const edge = scroller.getBoundingClientRect().left + scroller.clientWidth + 1;
    const beyond = headers.filter((header) => header.getBoundingClientRect().right > edge).length;
    hint.textContent = `${plural(beyond, "more skill")} →`;
    hint.style.visibility = beyond ? "" : "hidden";
    scroller.classList.toggle("cut", beyond > 0);
  }
  scroller.addEventListener("scroll", update);
  const observer = new ResizeObserver(() => requestAnimationFrame(update));
  for (const node of [scroller, scroller.firstChild]) observer.observe(node);
  return hint;
}

// A click on a heading changes `sorting`. The rows then wait for `show` to be given the students.
export function heatmap(skills, sorting, onSort) {
  const columns = [
    ["student", "Student"],
    ["help", "Needs help"],
    ...skills.map((id) => [BY_SKILL + id, skillName(id)]),
  ];
  const body = h("tbody", { onkeydown: move });
  const sortBy = (sort) => () => {
    Object.assign(sorting, { sort, reversed: sorting.sort === sort && !sorting.reversed });
    body.ariaBusy = true;
    onSort();
  };
  const headers = columns.map(([sort, title]) =>
    h("th", { scope: "col" }, button(title, sortBy(sort), "plain")),
  );
  function show(students) {
    const descending = sorting.reversed !== (sorting.sort === "help");
    for (const [column, [sort]] of columns.entries()) {
      headers[column].ariaSort =
        sort !== sorting.sort ? null : descending ? "descending" : "ascending";
    }
    body.ariaBusy = null;
    fill(
      body,
      students.map((student) => row(student, skills)),
    );
  }
  const table = h(
    "table",
    { ariaLabel: "Students by skills" },
    h("thead", {}, h("tr", {}, headers)),
    body,
  );
  const scroller = keepScroll("class", box("heatmap", table));
  return { nodes: [box("heading", statusLegend(), scrollHint(scroller, headers)), scroller], show };
}
