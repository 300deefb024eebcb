// Checks of the item bank: items like a draft, duplicates, and skills with too few items.

import { postQuery, isTeacher, pages, remove } from "./api.js";
import {
  byName,
  itemLabel,
  cachedItem,
  loadItems,
  loadSkills,
  shortId,
  skillAndCourse,
  skillName,
} from "./catalogue.js";
import { confirmChange } from "./dialog.js";
import { drafted } from "./drafts.js";
import { retireButton } from "./flags.js";
import { count, percent } from "./format.js";
import { pagedTable, panel, arrayPages } from "./loading.js";
import {
  box,
  button,
  card,
  empty,
  facts,
  fill,
  form,
  h,
  heading,
  link,
  meter,
  note,
  table,
} from "./parts.js";

const ENOUGH_ITEMS = 3;

async function similarItems(text) {
  const { items, skills } = await postQuery("items/match", { text, k: 5 });
  if (!items.length) return empty("No item is like it.");
  await loadItems(items.map((item) => item.item_id));
  return [
    skills.length > 0 &&
      facts([
        [
          "Likely skills",
          skills.map(({ skill, score }) => `${skill} (${percent(score)})`).join(", "),
        ],
      ]),
    table(
      ["Item", "Similarity"],
      items.map((item) => [itemLabel(cachedItem(item.item_id)), meter(item.score)]),
    ),
  ];
}

function draftCard() {
  const result = box("");
  const draft = h("textarea", {
    name: "text",
    rows: 3,
    ariaLabel: "A draft's text",
    placeholder: "A draft's text, which is not stored",
    required: true,
  });
  const match = ({ text }) =>
    fill(
      result,
      panel(() => similarItems(text)),
    );
  if (drafted("question", draft).value) match({ text: draft.value });
  return card("Try a draft", form("Find like items", match, draft), result);
}

function duplicates() {
  async function cells(groups) {
    await loadItems(groups.flatMap((group) => group.item_ids));
    return groups.map(({ item_ids: ids }) => [
      itemLabel(cachedItem(ids[0])),
      box(
        "stack",
        ids
          .slice(1)
          .map(cachedItem)
          .map((copy) =>
            box("actions", link("item", { id: copy.item_id }, shortId(copy)), retireButton(copy)),
          ),
      ),
    ]);
  }
  return pagedTable(
    ["Item", "Its copies"],
    pages("items/duplicates", "groups", {}),
    cells,
    `No two ${isTeacher() ? "of your own questions" : "items"} have the same text.`,
    10,
  );
}

function removeButton(id) {
  const run = () => remove("skills", skillAndCourse(id)).then(() => `Removed ${skillName(id)}.`);
  return button("Remove", () =>
    confirmChange({
      title: `Remove ${skillName(id)}?`,
      action: "Remove",
      explain: () => h("p", {}, "Its name and its prerequisites go."),
      run,
      danger: true,
    }),
  );
}

async function skillsWithFewItems() {
  const skills = await loadSkills();
  const sparse = [...skills.values()]
    .filter((row) => row.items < ENOUGH_ITEMS)
    .sort((a, b) => a.items - b.items || byName(a.skill, b.skill));
  const needed = new Set([...skills.values()].flatMap((row) => row.prerequisites ?? []));
  const unknown = [...needed].filter((id) => !skills.has(id));
  const cells = (rows) =>
    rows.map(({ skill: id, items }) => [
      link("skills", { id }, skillName(id)),
      count(items),
      !items && !needed.has(id) && !isTeacher() && removeButton(id),
    ]);
  return [
    unknown.length > 0 &&
      h(
        "p",
        { className: "notice" },
        `These are prerequisites, but no known skills: ${unknown.map(skillName).join(", ")}.`,
      ),
    await pagedTable(
      ["Skill", "Items", "Actions"],
      arrayPages(sparse),
      cells,
      `Every skill has at least ${ENOUGH_ITEMS} items.`,
      15,
    ),
  ];
}

export const bank = () => [
  heading("Bank check"),
  draftCard(),
  card(
    "Duplicates",
    note(
      "Their texts differ only in markup, case and spacing.",
      isTeacher() && " Only the questions that you uploaded are compared.",
    ),
    panel(duplicates),
  ),
  card(
    "Skills with too few items",
    note(`With fewer than ${ENOUGH_ITEMS}, a student may learn the answers and not the skill.`),
    panel(skillsWithFewItems),
  ),
];
