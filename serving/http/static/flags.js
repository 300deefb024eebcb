// What an item's flags mean, with their evidence, and what a teacher can do about them.

import { change } from "./api.js";
import { isRetired } from "./catalogue.js";
import { confirmChange } from "./dialog.js";
import { figure, percent, plural, shorten } from "./format.js";
import { badge, box, button, h } from "./parts.js";

const right = (s) => `${percent(s.share_correct)} of ${plural(s.answers, "answer")} are marked right`;

// The most serious comes first.
export const FLAGS = {
  suspect_key: {
    text: "Suspect key",
    tone: "bad",
    evidence: (s) => `Stronger students do worse on it than weaker ones (discrimination ${figure(s.discrimination, 2)}), and ${right(s)}. Check its answer key.`,
  },
  drifted: { text: "Drifted", tone: "warn", evidence: (s) => `Its recent answers differ from its earlier ones, and ${right(s)} overall. Check whether it was edited, or its answer got out.` },
  too_hard: { text: "Too hard", tone: "warn", evidence: (s) => `Only ${right(s)}, so it says little about who knows the skill.` },
  too_easy: { text: "Too easy", tone: "warn", evidence: (s) => `${right(s)}, so it says little about who knows the skill.` },
};

export const difficulty = (s) => (s.difficulty == null ? "–" : `${figure(s.difficulty, 2)} ± ${figure(s.difficulty_error, 2)}`);

export const findings = (statistics) =>
  statistics.flags.map((flag) => h("p", { className: "finding" }, badge(FLAGS[flag].text, FLAGS[flag].tone), " ", FLAGS[flag].evidence(statistics)));

function ask(item, action, meaning, run, danger) {
  const explain = () => [h("blockquote", {}, shorten(item.text || item.item_id, 300)), h("p", {}, meaning)];
  return button(action, () => confirmChange({ title: `${action}: ${shorten(item.item_id, 60)}`, action, explain, run, danger }));
}

function setActive(item, active) {
  return async () => {
    await change("items", { items: [{ item_id: item.item_id, active }] });
    return `${active ? "Reinstated" : "Retired"} ${item.item_id}.`;
  };
}

function setVoid(item, isVoid) {
  return async () => {
    const { changed } = await change("items/void", { item_id: item.item_id, void: isVoid });
    return `${isVoid ? "Voided" : "Restored"} ${plural(changed, "answer")} to ${item.item_id}.`;
  };
}

export const restoreButton = (item) => ask(item, "Restore answers", "The answers that were voided for the whole item will count again.", setVoid(item, false));

export function itemActions(item, statistics, ...others) {
  const voiding = `Its ${plural(statistics?.answers ?? 0, "answer")} so far will no longer count towards anyone's mastery. New answers still will, so correct the item or retire it too. The item's page can restore them.`;
  return box(
    "actions",
    isRetired(item)
      ? ask(item, "Reinstate", "It can be recommended again.", setActive(item, true))
      : ask(item, "Retire", "It will no longer be recommended. Its answers still count, and you can reinstate it.", setActive(item, false), true),
    statistics?.answers > 0 && ask(item, "Void answers", voiding, setVoid(item, true), true),
    others,
  );
}
