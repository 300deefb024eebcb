// A skill's status. Each has a sign as well as a colour, so that it can be read without colour.

import { percent } from "./format.js";
import { box, h } from "./parts.js";

// The most urgent comes first.
export const STATUSES = {
  struggling: { sign: "!", text: "Struggling" },
  review: { sign: "↻", text: "Due for review" },
  learning: { sign: "◐", text: "Learning" },
  mastered: { sign: "✓", text: "Mastered" },
  unseen: { sign: "·", text: "Not started" },
};

export const urgency = (status) => Object.keys(STATUSES).indexOf(status);
export const sign = (status) => h("b", { ariaHidden: true }, STATUSES[status].sign);
export const statusBadge = (status, text = STATUSES[status].text) =>
  h("span", { className: `status ${status}` }, sign(status), " ", text);
export const standing = (s) => [
  statusBadge(s.status),
  s.level != null && ` ${percent(s.level)}`,
  s.presumed && " Presumed known",
];
export const statusLegend = () =>
  box(
    "legend",
    Object.keys(STATUSES).map((status) => statusBadge(status)),
  );
export const withStatus = (skills, status) => skills.filter((skill) => skill.status === status);
