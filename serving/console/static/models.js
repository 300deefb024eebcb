// The model registry: promoting, rolling back, and each model's report.

import { change, get, getHtml, queryString } from "./api.js";
import { confirmChange } from "./dialog.js";
import { count, figure, plural, time } from "./format.js";
import { train } from "./guidance.js";
import {
  badge,
  box,
  button,
  card,
  command,
  empty,
  h,
  heading,
  link,
  note,
  notice,
  small,
  table,
} from "./parts.js";

export const BASELINE = "baseline";
const OLDER_NAME = /(the )?live model alone/gi; // of the baseline, in the reports of older bundles
export const modelName = (version) =>
  version === BASELINE ? "the baseline" : `version ${version}`;
const reportOf = (version) => getHtml(`models/${encodeURIComponent(version)}/report`);

async function warnings(version) {
  if (version === BASELINE)
    return note("The baseline learns from every answer, and has no report.");
  // A parsed document runs no script and loads nothing, and only its text is used.
  const page = new DOMParser().parseFromString(await reportOf(version), "text/html");
  if (!page.querySelector(".verdict"))
    return notice("Its report could not be read, so any warnings are not shown.");
  const notices = [...page.querySelectorAll(".verdict:not(.good)")].map((verdict) =>
    notice(verdict.textContent.replace(OLDER_NAME, "the baseline")),
  );
  return notices.length ? notices : note("Its report has no warning.");
}

// `serving` and `to` make the service refuse the change if the page is out of date.
function switchButton(action, title, route, serving, next, remark) {
  const explain = async () => [
    h(
      "p",
      {},
      "Next, ",
      h("b", {}, next ? modelName(next) : "whatever served before"),
      ` will serve in place of ${modelName(serving)}. `,
      remark,
    ),
    next && (await warnings(next)),
  ];
  async function run() {
    const query = queryString({ serving, to: route.endsWith("rollback") ? next : null });
    const { promoted } = await change(`${route}?${query}`);
    return `Now ${modelName(promoted)} serves.`;
  }
  return button(action, () => confirmChange({ title, action, explain, run }));
}

// Versions are scored on different answers, so only their leads over the baseline are comparable.
function lead(model, baseline, which) {
  if (model?.auc == null) return "–";
  const gap = baseline?.auc == null ? null : model.auc - baseline.auc;
  const figures =
    `AUC ${figure(model.auc)}${gap == null ? "" : ` against ${figure(baseline.auc)}`}, ` +
    `on ${plural(model.count, "answer")}${which ?? ""}`;
  return box(
    "label",
    gap == null ? "Not measured" : `${gap > 0.0005 ? "+" : ""}${figure(gap)}`,
    small(figures),
  );
}

const OUTCOMES = {
  started: ["Running", ""],
  promoted: ["Promoted", "good"],
  not_promoted: ["Not promoted", "warn"],
  registered: ["Registered", ""],
  failed: ["Failed", "bad"],
};
export const outcomeOf = (run) => OUTCOMES[run.outcome] ?? [run.outcome, ""];

function runsCard(runs) {
  const rows = runs.map((run) => [
    time(run.started_at),
    badge(...outcomeOf(run)),
    run.version,
    run.detail,
  ]);
  return (
    runs.length > 0 && card("Training runs", table(["Started", "Outcome", "Version", "Why"], rows))
  );
}

export async function models() {
  const { promoted, previous, pinned, models: all, trainings } = await get("models");
  const serving = all.find((model) => model.promoted);
  const rows = all
    .toReversed()
    .map(({ version, metrics, ...model }) => [
      box(
        "actions",
        h("b", {}, `Version ${version}`),
        model.promoted && badge(pinned ? "serving, pinned" : "serving", "good"),
      ),
      time(model.created_at),
      lead(
        metrics.later,
        metrics.later_live,
        model.trained_until && ` after ${time(model.trained_until)}`,
      ),
      metrics.test?.auc === metrics.later?.auc ? "–" : lead(metrics.test, metrics.test_live),
      figure(metrics.test?.ece),
      count(model.parameters),
      box(
        "actions",
        link("report", { id: version }, "Report"),
        model.promoted
          ? switchButton(
              "Roll back",
              `Undo the promotion of version ${version}?`,
              "models/rollback",
              promoted,
              previous,
              "It stays pinned until you promote another.",
            )
          : switchButton(
              "Promote",
              `Serve version ${version}?`,
              `models/${version}/promote`,
              promoted,
              version,
            ),
      ),
    ]);
  const header = [
    "Model",
    "Trained",
    "Lead on later answers",
    "Lead on test students",
    "Calibration error",
    "Parameters",
    "Actions",
  ];
  return [
    heading(
      "Models",
      "A lead is in AUC, over the baseline on the same answers. Compare leads, " +
        "since each version was scored on its own answers.",
    ),
    !serving &&
      rows.length > 0 &&
      notice(
        pinned
          ? "The baseline serves, pinned by a rollback."
          : "No model is promoted, so the baseline serves.",
      ),
    card(
      null,
      rows.length
        ? table(header, rows)
        : empty("No model yet, so the baseline serves, and learns from every answer. ", train()),
      pinned &&
        note(
          "A rollback pinned what serves: ",
          command("train --promote"),
          " leaves it until you promote another, or run ",
          command("tutortrace models unpin"),
        ),
    ),
    runsCard(trainings),
  ];
}

export async function report({ id }) {
  const version = id ?? (await get("models")).promoted;
  const top = heading(`Report of ${modelName(version)}`, link("models", {}, "← Models"));
  return [
    top,
    version === BASELINE
      ? await warnings(version)
      : h("iframe", { sandbox: "", title: "Model report", srcdoc: await reportOf(version) }),
  ];
}
