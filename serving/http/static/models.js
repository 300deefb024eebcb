// The model registry: promoting, rolling back, and each model's report.

import { change, get, getHtml, queryString } from "./api.js";
import { confirmChange } from "./dialog.js";
import { count, figure, time } from "./format.js";
import { train } from "./guidance.js";
import { badge, box, button, card, command, empty, h, heading, link, note, notice, table, tiles } from "./parts.js";

export const BASELINE = "baseline";
const OLDER_NAME = /(the )?live model alone/gi; // of the baseline, in the reports of older bundles
export const modelName = (version) => (version === BASELINE ? "the baseline" : `version ${version}`);
const reportOf = (version) => getHtml(`models/${encodeURIComponent(version)}/report`);

async function warnings(version) {
  if (version === BASELINE) return note("The baseline learns from every answer, and has no report.");
  // A parsed document runs no script and loads nothing, and only its text is used.
  const page = new DOMParser().parseFromString(await reportOf(version), "text/html");
  if (!page.querySelector(".verdict")) return notice("Its report could not be read, so any warnings are not shown.");
  const found = [...page.querySelectorAll(".verdict:not(.good)")].map((verdict) => notice(verdict.textContent.replace(OLDER_NAME, "the baseline")));
  return found.length ? found : note("Its report has no warning.");
}

// `serving` makes the service refuse the change if the page is out of date.
function switchButton(action, title, route, serving, next, remark) {
  const explain = async () => [
    h("p", {}, "Next, ", h("b", {}, next ? modelName(next) : "whatever served before"), ` will serve in place of ${modelName(serving)}. `, remark),
    next && (await warnings(next)),
  ];
  const run = async () => `Now ${modelName((await change(`${route}?${queryString({ serving })}`)).promoted)} serves.`;
  return button(action, () => confirmChange({ title, action, explain, run }));
}

const rival = (name, metrics) => (metrics ? `${name}: ${figure(metrics.auc)}` : null);

export async function models() {
  const { promoted, previous, pinned, models: all } = await get("models");
  const serving = all.find((model) => model.promoted)?.metrics;
  const rows = all.toReversed().map(({ version, metrics, ...model }) => [
    box("actions", h("b", {}, `Version ${version}`), model.promoted && badge(pinned ? "serving, pinned" : "serving", "good")),
    time(model.created_at),
    ...[metrics.later?.auc, metrics.test?.auc, metrics.test_live?.auc, metrics.test?.ece].map((value) => figure(value)),
    count(model.parameters),
    box(
      "actions",
      link("report", { id: version }, "Report"),
      model.promoted
        ? switchButton("Roll back", `Undo the promotion of version ${version}?`, "models/rollback", promoted, previous, "It stays pinned until you promote another.")
        : switchButton("Promote", `Serve version ${version}?`, `models/${version}/promote`, promoted, version),
    ),
  ]);
  const header = ["Model", "Trained", "Later AUC", "Test AUC", "Baseline's test AUC", "Calibration error", "Parameters", "Actions"];
  return [
    heading("Models"),
    serving && tiles(
      ["Serving version", promoted],
      serving.later && ["AUC on later answers", figure(serving.later.auc), rival("Baseline", serving.later_live)],
      ["AUC on test students", figure(serving.test?.auc), rival("Baseline", serving.test_live) ?? rival("Logistic regression", serving.test_best_lr)],
      ["Calibration error", figure(serving.test?.ece), "On test students. Lower is better."],
    ),
    !serving && rows.length > 0 && notice(pinned ? "The baseline serves, pinned by a rollback." : "No model is promoted, so the baseline serves."),
    card(
      null,
      rows.length ? table(header, rows) : empty("No model yet, so the baseline serves, and learns from every answer. ", train()),
      pinned && note("A rollback pinned what serves: ", command("train --promote"), " leaves it until you promote another, or run ", command("tutortrace models unpin")),
    ),
  ];
}

export async function report({ id }) {
  const version = id ?? (await get("models")).promoted, top = heading(`Report of ${modelName(version)}`, link("models", {}, "← Models"));
  return [top, version === BASELINE ? await warnings(version) : h("iframe", { sandbox: "", title: "Model report", srcdoc: await reportOf(version) })];
}
