// Gives skills to the items that have none, many at once: by suggestion, by group, or by hand.

import { refresh } from "./address.js";
import { change, errorMessage, get, isTeacher, pages } from "./api.js";
import {
  itemLabel,
  cachedItem,
  loadItems,
  loadSkills,
  skillChoices,
  skillField,
  parseSkills,
} from "./catalogue.js";
import { count, naturalOrder, percent, plural } from "./format.js";
import { addAnswers } from "./guidance.js";
import { statisticsPages } from "./health.js";
import { pagedTable, panel, arrayPages } from "./loading.js";
import {
  box,
  button,
  card,
  empty,
  failure,
  fill,
  form,
  h,
  heading,
  link,
  note,
  notice,
  small,
  toast,
} from "./parts.js";

const MAX_ITEMS = 5000;
const SURE = 0.8;
const LIKELY = 0.3;
const POSSIBLE = 0.02;
const GROUPS = 10;
const SHOWN_OF_GROUP = 3;
const topScore = (row) => row.skills[0]?.score ?? 0;

// `entries` are pairs of an item's id and its skills as typed. A failure is shown in `problem`, and
// keeps what was typed.
async function save(entries, problem) {
  const items = entries
    .map(([item_id, text]) => ({ item_id, skills: parseSkills(text) }))
    .filter((item) => item.skills.length);
  try {
    if (items.length) await change("items", { items });
    fill(problem, !items.length && failure("Tick a question, and give it a skill."));
    if (items.length) toast(`Saved the skills of ${plural(items.length, "question")}.`);
    return items.length > 0;
  } catch (error) {
    fill(problem, failure(errorMessage(error)));
  }
}

async function listCard(rows) {
  const shown = new Map();
  const problem = box("");
  const ticked = () => [...shown].filter(([, { tick }]) => tick.checked);
  async function cells(page) {
    await loadItems(page.map((row) => row.item_id));
    return page.map(({ item_id: id, skills: suggestions }) => {
      const skills = suggestions.filter(({ score }) => score >= POSSIBLE);
      const first = skills[0]?.score >= LIKELY ? skills[0].skill : "";
      const tick = h("input", {
        type: "checkbox",
        ariaLabel: `Tick ${id}`,
        checked: skills[0]?.score >= SURE,
      });
      const input = skillField(`Skills of ${id}`, first, {
        placeholder: "Skill",
        oninput: () => (tick.checked = true),
      });
      const others = skills
        .slice(first ? 1 : 0)
        .map(({ skill }) =>
          button(skill, () => ([input.value, tick.checked] = [skill, true]), "plain"),
        );
      shown.set(id, { tick, input });
      return [
        box("ticked", tick, itemLabel(cachedItem(id))),
        box(
          "label",
          input,
          others.length > 0 &&
            small(
              first ? "Or: " : "Perhaps: ",
              others.map((other) => [other, " "]),
            ),
        ),
        skills.length > 0 && percent(skills[0].score),
      ];
    });
  }
  const tickAll = (checked) => () => {
    for (const { tick } of shown.values()) tick.checked = checked;
  };
  // Clears the ticks for the next skill. `isGiven` makes sure that these rows are still saved.
  function giveTicked({ skills }) {
    for (const [, entry] of ticked())
      [entry.input.value, entry.tick.checked, entry.isGiven] = [skills, false, true];
  }
  const chosen = () =>
    [...shown]
      .filter(([, { tick, isGiven }]) => tick.checked || isGiven)
      .map(([id, { input }]) => [id, input.value]);
  const saving = button(
    "Save",
    async () => (await save(chosen(), problem)) && refresh(),
    "primary",
  );
  return card(
    null,
    box(
      "heading",
      h("h2", {}, `${plural(rows.length, "question")} without a skill`),
      box("actions", button("Tick all", tickAll(true)), button("Tick none", tickAll(false))),
    ),
    note(
      "Type a skill beside a question, with ; between several. Or tick some, and give them " +
        "one together. Suggestions come surest first, and the sure ones are ticked.",
    ),
    form("Give it to the ticked", giveTicked, skillField("A skill", "", { required: true })),
    await pagedTable(["Question", "Skills", "How sure"], arrayPages(rows), cells, null),
    problem,
    box("actions", saving),
  );
}

async function groupCard() {
  const { groups } = await get("items/groups");
  async function cells(page) {
    await loadItems(page.flatMap((group) => group.item_ids.slice(0, SHOWN_OF_GROUP)));
    return page.map(({ item_ids: ids }) => {
      const problem = box("");
      const labels = (some) => some.map((id) => itemLabel(cachedItem(id)));
      const rest = ids.slice(SHOWN_OF_GROUP);
      const hidden = box("stack");
      const others = h(
        "details",
        { ontoggle: () => loadItems(rest).then(() => fill(hidden, labels(rest))) },
        h("summary", {}, `and ${count(rest.length)} more`),
        hidden,
      );
      const naming = form(
        `Tag ${count(ids.length)}`,
        async ({ skills }) =>
          (await save(
            ids.map((id) => [id, skills]),
            problem,
          )) && refresh(),
        skillField("Their skill", "", { required: true }),
      );
      return [
        box("stack", labels(ids.slice(0, SHOWN_OF_GROUP)), rest.length > 0 && others),
        box("", naming, problem),
      ];
    });
  }
  const largest = groups.sort((a, b) => b.item_ids.length - a.item_ids.length);
  return (
    groups.length > 0 &&
    card(
      "Groups of like questions",
      note("Name a few groups, and skills are suggested for the rest."),
      await pagedTable(["Questions", "Skill"], arrayPages(largest), cells, null, GROUPS),
    )
  );
}

async function untagged(class_id) {
  const [page, skills] = await Promise.all([
    pages("items/suggestions", "items", {}, 200)(MAX_ITEMS),
    loadSkills(),
  ]);
  let { rows } = page;
  if (isTeacher()) {
    // the questions of an upload that was undone stay, without answers
    const unanswered = new Set(
      (await statisticsPages()(MAX_ITEMS)).rows.filter((s) => !s.answers).map((s) => s.item_id),
    );
    rows = rows.filter((row) => !unanswered.has(row.item_id));
  }
  if (!rows.length)
    return card(
      null,
      empty(
        skills.size
          ? ["Every question has a skill. ", link("class", { class_id }, "See the class")]
          : ["There are no questions yet. ", addAnswers()],
      ),
    );
  rows.sort((a, b) => topScore(b) - topScore(a) || naturalOrder(a.item_id, b.item_id));
  return [
    skillChoices(),
    page.more &&
      notice(
        `These are the first ${count(page.rows.length)} by id. Others follow as you save these.`,
      ),
    topScore(rows[rows.length >> 1]) < SURE && (await groupCard()),
    await listCard(rows),
  ];
}

export const tagging = ({ class_id }) => [
  heading("Tagging", "A student is judged skill by skill, so each question needs one."),
  panel(() => untagged(class_id), "Looking for like questions…"),
];
