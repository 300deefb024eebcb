// What an item's flags mean, with their evidence, and what a teacher can do about them.

import { change, get } from "./api.js";
import { isRetired, shortId } from "./catalogue.js";
import { confirmChange } from "./dialog.js";
import { count, figure, percent, plural, shorten } from "./format.js";
import { itemText } from "./itemtext.js";
import { badge, box, button, h, note } from "./parts.js";

const hasPartialCredit = (s) => Math.abs(s.mean_credit - s.share_correct) > 0.05;

const shareRightText = (s) =>
  hasPartialCredit(s)
    ? `${percent(s.mean_credit)} of the marks are earned in its latest answers`
    : `${percent(s.share_correct)} of ${plural(s.answers, "answer")} are marked right`;

const isMarkedRight = (option) => option.share_correct > 0.5;
const likelyKeyIsMarkedWrong = (s) =>
  s.responses.some((option) => option.response === s.likely_key && !isMarkedRight(option));

function suspectKey(s) {
  const symptom = likelyKeyIsMarkedWrong(s)
    ? `The ablest students choose “${s.likely_key}”, which is marked wrong,`
    : "Stronger students do worse on it than weaker ones " +
      `(discrimination ${figure(s.discrimination, 2)}),`;
  return `${symptom} and ${shareRightText(s)}. Check its answer key.`;
}

function drifted({
  drift: {
    logits,
    recent_answers: answers,
    recent_share_correct: share,
    expected_share_correct: expected,
  },
}) {
  const cause =
    logits > 0
      ? "Check whether it or its key was edited."
      : "Check whether it was edited, or its answer got out.";
  return (
    `It has become ${logits > 0 ? "harder" : "easier"}: ${percent(share)} of its latest ` +
    `${plural(answers, "answer")} are right, where ${percent(expected)} were expected. ${cause}`
  );
}

// The most serious comes first.
export const FLAGS = {
  suspect_key: {
    text: "Suspect key",
    tone: "bad",
    evidence: suspectKey,
  },
  drifted: { text: "Drifted", tone: "warn", evidence: drifted },
  too_hard: {
    text: "Too hard",
    tone: "warn",
    evidence: (s) =>
      `Only ${shareRightText(s)}. Check its answer key. If that is right, ` +
      "the item says little about who knows the skill.",
  },
  too_easy: {
    text: "Too easy",
    tone: "warn",
    evidence: (s) => `${shareRightText(s)}, so it says little about who knows the skill.`,
  },
};

export const statisticsOf = async (id) => (await get("items/statistics", { item_id: id })).items[0];
export const difficulty = (s) =>
  s.difficulty == null ? "–" : `${figure(s.difficulty, 2)} ± ${figure(s.difficulty_error, 2)}`;

export const findings = (statistics) =>
  statistics.flags.map((flag) =>
    h(
      "p",
      { className: "finding" },
      badge(FLAGS[flag].text, FLAGS[flag].tone),
      " ",
      FLAGS[flag].evidence(statistics),
    ),
  );

// `describe` gives the dialog's text when it opens.
function confirmButton(item, action, describe, run, danger) {
  const explain = async () => [itemText(item), await describe()];
  return button(action, () =>
    confirmChange({
      title: `${action}: item ${shorten(shortId(item), 60)}`,
      action,
      explain,
      run,
      danger,
    }),
  );
}

const paragraph = (text) => () => h("p", {}, text);

function setActive(item, active) {
  return async () => {
    await change("items", { items: [{ item_id: item.item_id, active }] });
    return `${active ? "Reinstated" : "Retired"} ${shortId(item)}.`;
  };
}

async function setVoid(item, isVoid, before) {
  const { changed } = await change("items/void", { item_id: item.item_id, void: isVoid, before });
  return `${isVoid ? "Voided" : "Restored"} ${plural(changed, "answer")} to ${shortId(item)}.`;
}

// The answers are counted afresh, since more may have come since the page was drawn.
function voidButton(item) {
  const fixedAt = h("input", {
    type: "datetime-local",
    min: "1980-01-02T00:00",
    max: "9999-01-01T00:00",
  });
  const describe = async () => [
    h(
      "p",
      {},
      `It has ${plural((await statisticsOf(item.item_id)).answers, "answer")} now. Voided ` +
        "answers no longer count towards anyone's mastery. The item's page can restore them.",
    ),
    h("label", {}, "If its key was mended, when?", fixedAt),
    note(
      "Answers from then on are kept. Leave it empty to void them all, also those still to " +
        "come. Answers without a time are voided either way.",
    ),
  ];
  return confirmButton(
    item,
    "Void answers",
    describe,
    () => setVoid(item, true, fixedAt.value ? new Date(fixedAt.value) : undefined),
    true,
  );
}

export const keyBadges = (s, option) =>
  [
    isMarkedRight(option) && badge("marked right", "good"),
    s.earlier_keys?.includes(option.response) && badge("key before the regrade", "warn"),
    option.response === s.likely_key && badge("likely key"),
  ].map((mark) => mark && [mark, " "]);

export const unlistedResponses = (s) =>
  s.other_responses > 0 &&
  `These are the ${s.responses.length} most chosen of ` +
    `${count(s.responses.length + s.other_responses)} responses.`;

// Every present key stays ticked, unless the key is suspect and weaker students choose that one.
function isProposedKey(s, option) {
  if (!s.flags.includes("suspect_key") || !likelyKeyIsMarkedWrong(s)) return isMarkedRight(option);
  return option.response === s.likely_key || (isMarkedRight(option) && option.ability > 0);
}

// The key is read afresh, since a colleague may have changed it since the page was drawn.
function regradeButton(item) {
  let ticks = [];
  const keys = () => ticks.filter((tick) => tick.checked).map((tick) => tick.value);
  const requireKey = () =>
    ticks[0]?.setCustomValidity(keys().length ? "" : "Tick a right response.");
  async function describe() {
    const s = await statisticsOf(item.item_id);
    ticks = s.responses.map((option) =>
      h("input", {
        type: "checkbox",
        value: option.response,
        checked: isProposedKey(s, option),
        onchange: requireKey,
      }),
    );
    requireKey();
    return [
      h(
        "p",
        {},
        "Answers with a ticked response will be right, and those with an unticked one wrong, " +
          "also those still to come. Correct the key where the question is asked, too.",
      ),
      s.other_responses > 0 && note(unlistedResponses(s), " The others keep their marks."),
      s.responses.map((option, place) =>
        h(
          "label",
          { className: "tick" },
          ticks[place],
          h(
            "span",
            {},
            `${option.response} (${plural(option.answers, "answer")}) `,
            keyBadges(s, option),
          ),
        ),
      ),
    ];
  }
  return confirmButton(item, "Regrade", describe, () => regrade(item, { keys: keys() }));
}

async function regrade({ item_id: id }, rule) {
  const { changed } = await change("items/regrade", { item_id: id, ...rule });
  if (rule.undo) return `Put back the marks of ${plural(changed, "answer")} to ${id}.`;
  return `Regraded ${plural(changed, "answer")} to ${id}.`;
}

export const undoRegradeButton = (item) =>
  confirmButton(
    item,
    "Undo regrade",
    paragraph("Its answers get back the marks that they had before any regrade."),
    () => regrade(item, { undo: true }),
  );

export const retireButton = (item) =>
  confirmButton(
    item,
    "Retire",
    paragraph(
      "It will no longer be recommended. Its answers still count, and you can reinstate it.",
    ),
    setActive(item, false),
    true,
  );
export const restoreButton = (item) =>
  confirmButton(
    item,
    "Restore answers",
    paragraph("The answers that were voided for the whole item will count again."),
    () => setVoid(item, false),
  );

export function itemActions(item, statistics, ...others) {
  return box(
    "actions",
    isRetired(item)
      ? confirmButton(
          item,
          "Reinstate",
          paragraph("It can be recommended again."),
          setActive(item, true),
        )
      : retireButton(item),
    statistics.responses.length > 1 && regradeButton(item),
    statistics.answers > 0 && voidButton(item),
    others,
  );
}
