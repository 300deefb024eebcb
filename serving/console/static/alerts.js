// The alerts that are held, and acknowledging them.

import { change } from "./api.js";
import { confirmChange } from "./dialog.js";
import { plural } from "./format.js";
import { box, button, card, h, link, relativeTime, table } from "./parts.js";

const LISTED = 50;

function acknowledge(alerts) {
  confirmChange({
    title: `Acknowledge ${plural(alerts.length, "alert")}`,
    action: "Acknowledge",
    explain: () =>
      h("p", {}, "This ends an alert for everyone and mends no answer. A new fault rings again."),
    run: async () => {
      const done = await change("alerts/acknowledge", { alert_ids: alerts.map(({ id }) => id) });
      return `Acknowledged ${plural(done.alert_ids.length, "alert")}.`;
    },
  });
}

export function alertsCard(alerts) {
  if (!alerts.length) return null;
  const rows = alerts
    .slice(0, LISTED)
    .map((alert) => [
      box("", alert.detail),
      box(
        "",
        alert.advice,
        alert.class_id && [" ", link("class", { class_id: alert.class_id }, "See the class")],
      ),
      relativeTime(alert.since),
      button("Acknowledge", () => acknowledge([alert])),
    ]);
  return card(
    `! ${plural(alerts.length, "alert")}${alerts.length > LISTED ? `, the first ${LISTED} shown` : ""}`,
    table(["What happened", "What to look at", "Since", "Actions"], rows),
    alerts.length > 1 &&
      box(
        "more",
        button("Acknowledge all", () => acknowledge(alerts)),
      ),
  );
}
