// A skill's status. Each has a sign as well as a colour, so that it can be read without colour.

import { percent, plural } from "./format.js";
import { box, h, small } from "./parts.js";

// The most urgent comes first.
export const STATUSES = {
  struggling: { sign: "!", text: "Struggling" },
  review: { sign: "↻", text: "Due for review" },
  learning: { sign: "◐", text: "Learning" },
  mastered: { sign: "✓", text: "Mastered" },
  unseen: { sign: "·", text: "Not started" },
};

export const LEVEL_MEANS =
  "A level is a mean of the student's own marks in the skill, in which recent ones count most. " +
  "Mastery needs a high level and several questions right, and then survives a small dip.";

// Returns what a skill that is being learned still needs: in short for a cell, and in full.
export function stillNeeded({ needs, needs_amount: amount, level }) {
  const right = (noun) => [`${amount} more right`, `${plural(amount, `more ${noun}`)} right`];
  const texts = {
    level: () =>
      percent(level) === percent(amount)
        ? ["a little more", "a slightly higher level"]
        : [percent(amount), `a level of ${percent(amount)}`],
    items: () => right("question"),
    answers: () => right("answer"),
    occasion: () => ["a later try", "a right answer at a later sitting"],
    harder_item: () => ["a harder one", "a harder question right"],
  };
  return texts[needs]?.().map((text) => `needs ${text}`) ?? [];
}

export const urgency = (status) => Object.keys(STATUSES).indexOf(status);
export const sign = (status) => h("b", { ariaHidden: true }, STATUSES[status].sign);
export const statusBadge = (status, text = STATUSES[status].text) =>
  h("span", { className: `status ${status}` }, sign(status), " ", text);
export const standing = (s) => [
  statusBadge(s.status),
  s.level != null && ` ${percent(s.level)}`,
  s.presumed && " Presumed known",
  s.needs && box("", small(stillNeeded(s)[1])),
];
export const statusLegend = () =>
  box(
    "legend",
    Object.keys(STATUSES).map((status) => statusBadge(status)),
  );
export const withStatus = (skills, status) => skills.filter((skill) => skill.status === status);
