// Gives skills to the items that have none, many at once: by suggestion, by group, or by hand.

import { refresh } from "./address.js";
import { change, errorMessage, get, pages } from "./api.js";
import { inBatches } from "./batches.js";
import { itemLabel, cachedItem, loadItems, loadSkills } from "./catalogue.js";
import { draft, drafted, keepDraft } from "./drafts.js";
import { count, naturalOrder, percent, plural } from "./format.js";
import { addAnswers } from "./guidance.js";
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
import { skillChoices, skillField, skillReader } from "./skillfield.js";

const SURE = 0.8;
const LIKELY = 0.3;
const POSSIBLE = 0.02;
const PAGE = 50;
const GROUPS = 10;
const SHOWN_OF_GROUP = 3;
const topScore = (row) => row.skills[0]?.score ?? 0;
// A further skill that is in doubt needs a look, or it would be dropped or added unseen.
const isSure = (row) =>
  topScore(row) >= SURE && row.skills.every(({ score }) => score >= SURE || score < LIKELY);

// A row's draft has whether it `isTicked`, and any `text` that the user chose. A row that `isOpen`
// was ticked by hand, and takes the next skill that is given to the ticked.
const rowDraft = (id) => draft(`skills of ${id}`);
const keepRow = (id, state) => keepDraft(`skills of ${id}`, state);
const groupDraftName = (ids) => {
  const names = ids.map((id) => `group of ${id}`);
  return names.find(draft) ?? names[0];
};
const isBegun = (row) => Boolean(rowDraft(row.item_id)?.text || rowDraft(row.item_id)?.isTicked);

function stateOf(row) {
  const { text, seen, isTicked = isSure(row), isOpen } = rowDraft(row.item_id) ?? {};
  const suggested = topScore(row) >= LIKELY ? row.proposed.join("; ") : "";
  return { text: text ?? seen ?? suggested, isTicked, isOpen };
}

// `entries` are pairs of an item's id and its skills as typed. A failure is shown in `problem`, and
// keeps what was typed. A group gives its `course`, since not all of its items are loaded.
async function save(entries, problem, course) {
  const read = skillReader();
  const items = entries
    .map(([id, text]) => ({ item_id: id, skills: read(text, course ?? cachedItem(id).course) }))
    .filter((item) => item.skills.length);
  if (!items.length) return fill(problem, failure("Tick a question, and give it a skill."));
  const untagged = Object.fromEntries(items.map((item) => [item.item_id, []]));
  try {
    await change("items", { items, expected_skills: untagged });
  } catch (error) {
    const remedy = error.code === "skills_changed" && [
      note("Nothing was saved. What you typed for the other questions is kept."),
      box("actions", button("Update the list", refresh)),
    ];
    return fill(problem, failure(errorMessage(error)), remedy);
  }
  for (const { item_id: id } of items) keepRow(id, null);
  toast(`Saved the skills of ${plural(items.length, "question")}.`);
  refresh();
  return true;
}

// Returns a question's cells, and a function that changes its state.
function listRow(row, onChange) {
  const { item_id: id } = row;
  const item = cachedItem(id);
  const setText = (text) => update({ text, isTicked: Boolean(text.trim()), isOpen: false });
  const tick = h("input", {
    type: "checkbox",
    ariaLabel: `Tick ${id}`,
    checked: stateOf(row).isTicked,
    onchange: () => setTick(tick.checked),
  });
  const input = skillField(`Skills of ${id}`, stateOf(row).text, item.course, {
    placeholder: "Skill",
    oninput: () => setText(input.value),
  });
  // A ticked suggestion is kept as it was seen, since the next save may change it.
  const setTick = (isTicked) =>
    update({ isTicked, isOpen: isTicked, seen: isTicked ? input.value : null });
  function update(changes) {
    keepRow(id, { ...rowDraft(id), ...changes });
    const { text, isTicked } = stateOf(row);
    if (input.value !== text) input.value = text;
    tick.checked = isTicked;
    onChange();
  }
  const isProposed = topScore(row) >= LIKELY;
  const others = row.skills.filter(
    ({ skill, score }) => score >= POSSIBLE && !(isProposed && row.proposed.includes(skill)),
  );
  // Scores that sum to over 1 mean that some like questions have both skills.
  const isFurther = ({ score }) => isProposed && score + topScore(row) > 1;
  const offer = (words, skills, text) =>
    skills.length > 0 &&
    small(
      words,
      skills.map(({ skill }) => [button(skill, () => setText(text(skill)), "plain"), " "]),
    );
  const cells = [
    box("ticked", tick, itemLabel(item)),
    box(
      "label",
      input,
      offer("Also: ", others.filter(isFurther), (skill) => `${input.value}; ${skill}`),
      offer(
        isProposed ? "Or: " : "Perhaps: ",
        others.filter((s) => !isFurther(s)),
        String,
      ),
    ),
    topScore(row) >= POSSIBLE && percent(topScore(row)),
  ];
  return { row, cells, setText, setTick };
}

async function listCard(rows, total) {
  const shown = [];
  const problem = box("");
  const given = Object.assign(note(), { role: "status" });
  const toSave = small();
  const ticked = () => shown.filter(({ row }) => stateOf(row).isTicked);
  const chosen = () =>
    ticked()
      .map(({ row }) => [row.item_id, stateOf(row).text])
      .filter(([, text]) => text.trim());
  const recount = () => fill(toSave, `${count(chosen().length)} ticked, with a skill`);
  async function cells(page) {
    await loadItems(page.map((row) => row.item_id));
    const added = page.map((row) => listRow(row, recount));
    shown.push(...added);
    recount();
    return added.map((entry) => entry.cells);
  }
  function tickAll() {
    for (const { row, setTick } of shown) if (!stateOf(row).isTicked) setTick(true);
  }
  function tickNone() {
    for (const row of rows.slice(shown.length))
      if (stateOf(row).isTicked) keepRow(row.item_id, { isTicked: false });
    for (const { setTick } of ticked()) setTick(false);
  }
  function giveTicked({ skills }) {
    const open = ticked().filter(({ row }) => stateOf(row).isOpen);
    const kept = ticked().length - open.length;
    for (const { setText } of open) setText(skills);
    fill(
      given,
      `Gave it to ${plural(open.length, "question")}.`,
      kept > 0 && ` It left ${count(kept)} that had a skill: untick and tick one to change it too.`,
    );
  }
  // Every row that was begun is on the first page, so none is saved unseen or left behind.
  const size = PAGE + rows.filter(isBegun).length;
  const list = await pagedTable(
    ["Question", "Skills", "How sure"],
    arrayPages(rows),
    cells,
    null,
    size,
  );
  return card(
    null,
    box(
      "heading",
      h("h2", {}, `${plural(total, "question")} without a skill`),
      box("actions", button("Tick all", tickAll), button("Tick none", tickNone)),
    ),
    note(
      "Type a skill beside a question, with ; between several. Or tick some, and give them " +
        "one together. Sure suggestions come ticked, and only ticked questions are saved.",
    ),
    form(
      "Give it to the ticked",
      giveTicked,
      drafted(
        "skill to give",
        skillField("A skill", "", cachedItem(rows[0]?.item_id).course, { required: true }),
      ),
    ),
    given,
    list,
    problem,
    box(
      "actions",
      button("Save", () => save(chosen(), problem), "primary"),
      toSave,
    ),
  );
}

function groupRow({ item_ids: ids }) {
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
  // A member whose skills were typed in the list keeps those.
  function skillsFor(id, groupSkills) {
    const { text, isTicked } = rowDraft(id) ?? {};
    return (isTicked && text) || groupSkills;
  }
  const name = groupDraftName(ids);
  const { course } = cachedItem(ids[0]);
  async function tag({ skills }) {
    const entries = ids.map((id) => [id, skillsFor(id, skills)]);
    if (await save(entries, problem, course)) keepDraft(name, null);
  }
  const input = skillField("Their skill", "", course, { required: true });
  return [
    box("stack", labels(ids.slice(0, SHOWN_OF_GROUP)), rest.length > 0 && others),
    box("stack", form(`Tag ${count(ids.length)}`, tag, drafted(name, input)), problem),
  ];
}

async function groupCard(rows) {
  const isNamed = (ids) => Boolean(draft(groupDraftName(ids)));
  const sure = rows.filter((row) => topScore(row) >= SURE);
  if (2 * sure.length > rows.length && !isNamed(rows.map((row) => row.item_id))) return null;
  const { groups } = await get("items/groups");
  groups.sort(({ item_ids: a }, { item_ids: b }) => isNamed(b) - isNamed(a) || b.length - a.length);
  async function cells(page) {
    await loadItems(page.flatMap((group) => group.item_ids.slice(0, SHOWN_OF_GROUP)));
    return page.map(groupRow);
  }
  return (
    groups.length > 0 &&
    card(
      "Groups of like questions",
      note("Name a few groups, and skills are suggested for the rest."),
      await pagedTable(["Questions", "Skill"], arrayPages(groups), cells, null, GROUPS),
    )
  );
}

async function untagged(class_id) {
  const [{ total, not_editable: others }, skills] = await Promise.all([
    get("items/suggestions", { limit: 1 }),
    loadSkills(),
  ]);
  const forAdmin =
    others > 0 &&
    notice(
      `Your students have answered ${plural(others, "question")} that only an admin can give ` +
        "a skill. Until then, those answers count towards no skill.",
    );
  if (!total) {
    const done = skills.size
      ? ["Every question has a skill. ", link("class", { class_id }, "See the class")]
      : ["There are no questions yet. ", addAnswers()];
    return forAdmin || card(null, empty(done));
  }
  async function draw(read, more) {
    const rows = read.toSorted(
      (a, b) =>
        isBegun(b) - isBegun(a) ||
        isSure(b) - isSure(a) ||
        topScore(b) - topScore(a) ||
        naturalOrder(a.item_id, b.item_id),
    );
    return [
      more &&
        notice(
          `The list has the first ${count(rows.length)} of ${count(total)} by id. ` +
            "Load more at the end of the page.",
        ),
      await groupCard(rows),
      await listCard(rows, total),
    ];
  }
  const next = pages("items/suggestions", "items", {}, 1000);
  return [skillChoices(), forAdmin, await inBatches("untagged", next, "Load more questions", draw)];
}

export const tagging = ({ class_id }) => [
  heading("Tagging", "A student is judged skill by skill, so each question needs one."),
  panel(() => untagged(class_id), "Looking for like questions…"),
];
