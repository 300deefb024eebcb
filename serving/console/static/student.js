// One student: their skills, their progress on one, what to review, what comes next, and their
// answers.

import { go, remember } from "./address.js";
import { postQuery, get, isTeacher, pages } from "./api.js";
import {
  itemLabel,
  cachedItem,
  loadItems,
  loadSkills,
  skillAndCourse,
  skillName,
  skillTags,
  withSkillIds,
} from "./catalogue.js";
import * as charts from "./charts.js";
import { count, percent, plural, seconds, time, codeToWords } from "./format.js";
import { addItems, noSkills } from "./guidance.js";
import { pagedTable, panel, arrayPages } from "./loading.js";
import { findStudent, nameOf, noAnswers } from "./lookup.js";
import {
  badge,
  box,
  button,
  card,
  empty,
  field,
  form,
  h,
  heading,
  link,
  meter,
  note,
  notice,
  select,
  table,
  relativeTime,
} from "./parts.js";
import { LEVEL_MEANS, STATUSES, standing, statusBadge, urgency, withStatus } from "./status.js";
import { students } from "./students.js";

const STRATEGIES = [
  ["learn", "To learn"],
  ["review", "To review"],
  ["target", "At a 70% chance"],
  ["placement", "To find their level"],
];
const REASONS = {
  near_target: "Neither too easy nor too hard",
  easier_than_target: "The best fit, though on the easy side",
  harder_than_target: "The best fit, though on the hard side",
  new_skill: "A new skill that they are ready for",
  current_skill: "Goes on with a skill that they are learning",
  prerequisite: "Comes before the skill that they are working on",
  weak_prerequisite: "Shores up what a troublesome skill builds on",
  change_of_skill: "A change, after a long run on one skill",
  review: "They learned this, and it may be fading",
  placement: "Tells the most about their level",
  new_item: "A new item, whose difficulty is still to be found",
};
const EMPTY_REASONS = {
  all_recent: "Every item that would fit was answered lately.",
  nothing_due: "Nothing is due for review.",
  all_mastered: "Every skill is mastered, and none is due for review.",
};

function progress(id, skills, chosen) {
  const options = skills.map(({ skill }) => [skill, skillName(skill)]);
  const body = panel(async () => {
    const skill = chosen;
    const { points } = await get("mastery/history", {
      student_id: id,
      ...skillAndCourse(skill),
      limit: 100,
    });
    if (!points.length) return empty(`No answers on ${skillName(skill)} yet.`);
    return [
      charts.progress(points, skillName(skill)),
      note(
        "Their level after each answer, or each quiz. " +
          `It now stands at ${percent(points.at(-1).level)}.`,
      ),
    ];
  });
  const picker = select("Skill", options, chosen, choose);
  function choose(skill) {
    chosen = skill;
    picker.value = skill;
    remember({ skill });
    body.reload();
  }
  const node = card(null, box("heading", h("h2", {}, "Progress"), picker), body);
  return { node, choose };
}

function reviews(id) {
  async function cells(rows) {
    await loadItems(rows.map((review) => review.item_id).filter(Boolean));
    return withSkillIds(rows).map(({ skill, item_id: card, review_at: at }) => [
      skill ? skillName(skill) : itemLabel(cachedItem(card)),
      Date.parse(at) <= Date.now() ? statusBadge("review", "Now") : relativeTime(at),
    ]);
  }
  const none =
    "Nothing is due. A skill comes here once it is mastered, " +
    "and an item without skills once it is answered.";
  return card(
    "Due for review",
    panel(() =>
      pagedTable(
        ["Skill or card", "Due"],
        pages("reviews", "reviews", { student_id: id }),
        cells,
        none,
        5,
      ),
    ),
  );
}

function nextItems(id, strategy) {
  const body = panel(async () => {
    const {
      items,
      empty_reason: reason,
      placed,
      stuck,
    } = await postQuery("recommend", { student_id: id, k: 5, strategy });
    if (!items.length)
      return empty(EMPTY_REASONS[reason] ?? ["There is no item to recommend. ", addItems()]);
    await loadItems(items.map((item) => item.item_id));
    const rows = withSkillIds(items).map((item) => [
      itemLabel(cachedItem(item.item_id)),
      item.skill && skillTags([item.skill], id),
      meter(item.probability),
      REASONS[item.reason] ?? codeToWords(item.reason),
    ]);
    return [
      stuck.length > 0 &&
        notice(
          `Practice alone is not helping with ${stuck.map(skillName).join(", ")}. ` +
            "They need a teacher.",
        ),
      placed && note("Their answers already show where to start."),
      table(["Item", "Skill", "Chance of success", "Why"], rows),
    ];
  });
  const picker = select("Aim", STRATEGIES, strategy, (chosen) => {
    strategy = chosen;
    remember({ strategy });
    body.reload();
  });
  return card(null, box("heading", h("h2", {}, "Recommended next"), picker), body);
}

// An import names a group after its time, in milliseconds, which the row already shows.
function groupName({ group_id: id, timestamp }) {
  const moment = Date.parse(timestamp);
  return id === `at-${moment}`
    ? "answered together"
    : id?.replace(new RegExp(` at ${moment}$`), "");
}

function answers(id, order) {
  const cells = async (rows) => {
    await loadItems(rows.map((answer) => answer.item_id));
    return rows.map((answer) => [
      itemLabel(cachedItem(answer.item_id)),
      h(
        "span",
        {},
        answer.correct ? badge("✓ right", "good") : badge("✗ wrong", "bad"),
        answer.score != null && ` ${percent(answer.score)}`,
      ),
      time(answer.timestamp),
      seconds(answer.elapsed_ms),
      groupName(answer),
    ]);
  };
  const listing = () =>
    pages("interactions", "interactions", { student_id: id, newest_first: order !== "oldest" });
  const body = panel(() =>
    pagedTable(
      ["Item", "Answer", "Submitted", "Time spent", "Group"],
      listing(),
      cells,
      "No answers yet.",
    ),
  );
  const picker = select(
    "Order",
    [
      ["newest", "Newest first"],
      ["oldest", "Oldest first"],
    ],
    order,
    (chosen) => {
      order = chosen;
      remember({ order });
      body.reload();
    },
  );
  return card(null, box("heading", h("h2", {}, "History"), picker), body);
}

async function skillCards(id, skills, wanted) {
  if (!skills.length) return box("columns", card("Mastery", empty(noSkills())), reviews(id));
  const mostPractised = skills.reduce((a, b) => (b.attempts > a.attempts ? b : a));
  const first =
    skills.find((s) => s.skill === wanted) ?? withStatus(skills, "struggling")[0] ?? mostPractised;
  const chart = progress(id, skills, first.skill);
  const show = (skill) => () => {
    chart.choose(skill);
    chart.node.scrollIntoView({ block: "nearest" });
  };
  const cells = (rows) =>
    rows.map((s) => [
      button(skillName(s.skill), show(s.skill), "plain"),
      h("span", {}, standing(s)),
      meter(s.mastery, s.low, s.high),
      count(s.attempts),
    ]);
  const list = await pagedTable(
    ["Skill", "Status and level", "Chance of success", "Answers"],
    arrayPages(skills),
    cells,
    null,
    15,
  );
  const meaning = note(
    `${LEVEL_MEANS} The chance also allows for how hard its items are, and the line under it is ` +
      "a 90% interval. ",
    link("skills", { student: id }, "See it on the skill map"),
  );
  return box(
    "columns",
    card("Mastery", list, meaning),
    box("stack stretched", chart.node, reviews(id)),
  );
}

export async function student({ id: typed, skill, strategy = "learn", order }) {
  if (!typed) return students({});
  const [[id, last, remark, matches]] = await Promise.all([findStudent(typed), loadSkills()]);
  // Anyone may be an admin's newcomer, but a teacher reaches only the members of their classes.
  if (matches.length > 1 || (!matches.length && isTeacher())) return students({ search: id });
  const name = await nameOf(id);
  const mastery = panel(async () => {
    const skills = withSkillIds((await get("mastery", { student_id: id })).skills).sort(
      (a, b) => urgency(a.status) - urgency(b.status) || a.level - b.level,
    );
    const counts = Object.entries(STATUSES)
      .map(([status, { text }]) => [status, text, withStatus(skills, status).length])
      .filter(([, , number]) => number);
    return [
      box(
        "legend",
        counts.map(([status, text, number]) =>
          statusBadge(status, `${text}: ${plural(number, "skill")}`),
        ),
      ),
      await skillCards(id, skills, skill),
    ];
  });
  const finder = form(
    "Show",
    (values) => go("student", values),
    field("Student id or name", "id", id, { required: true }),
  );
  return [
    heading(
      name ?? id,
      [name && `${id}. `, last?.timestamp && ["Last answered ", relativeTime(last.timestamp)]],
      finder,
    ),
    remark,
    !last && noAnswers(id, "these are the figures of any newcomer"),
    mastery,
    nextItems(id, strategy),
    answers(id, order),
  ];
}
