// How the serving model does on the answers that came after it was trained.

import { remember } from "./address.js";
import { alertsCard } from "./alerts.js";
import { get } from "./api.js";
import * as charts from "./charts.js";
import { count, figure, plural, time, codeToWords } from "./format.js";
import { panel } from "./loading.js";
import { BASELINE, modelName } from "./models.js";
import {
  box,
  card,
  command,
  empty,
  h,
  heading,
  note,
  notice,
  select,
  table,
  tiles,
} from "./parts.js";

export const SCORING = "Scoring recent answers…";
export const AUC_MEANS =
  "AUC is how often a right answer was given a higher chance than a wrong one: " +
  "0.5 is guessing, and 1 is perfect.";
const PERIODS = ["7", "30", "90", "366"];

const total = (days) => days.reduce((sum, day) => sum + day.answers, 0);

export function coverage({ sampled, overall, days }) {
  const all = plural(total(days), "answer");
  return sampled
    ? `A sample was scored: ${count(overall?.count ?? 0)} of ${all}.`
    : `All were scored: ${all}.`;
}

function findings(report, period) {
  const { model_version: version, overall, baseline, days } = report;
  const trained = version !== BASELINE;
  if (!days.length) {
    const since = trained ? `, since version ${version} was trained` : "";
    return card(
      null,
      empty(
        report.last_answer && `The latest answer arrived on ${time(report.last_answer)}, but `,
        `${report.last_answer ? "none was given" : "No answers have arrived"} in the last ` +
          `${period} days${since}. Have your app send them to `,
        command("POST /v1/interactions"),
        ", or import recent ones with ",
        command("tutortrace import FILE"),
      ),
    );
  }
  const tile = (name, field) => [
    name,
    figure(overall?.[field]),
    trained && `Baseline: ${figure(baseline?.[field])}`,
  ];
  const header = [
    "Day (UTC)",
    "Answers",
    "Scored",
    "AUC",
    "Baseline's AUC",
    "Log loss",
    "Calibration error",
  ];
  const rows = days
    .toReversed()
    .map(({ day, answers, metrics, baseline: dayBaseline }) => [
      day,
      count(answers),
      count(metrics?.count ?? 0),
      ...[metrics?.auc, dayBaseline?.auc, metrics?.log_loss, metrics?.ece].map((n) => figure(n)),
    ]);
  return [
    report.retrain ? notice(`Time to train. ${report.advice}`) : h("p", {}, report.advice),
    tiles(
      ["Serving", codeToWords(modelName(version))],
      ["Answers", count(total(days)), coverage(report)],
      tile("AUC", "auc"),
      tile("Log loss", "log_loss"),
      tile("Calibration error", "ece"),
    ),
    box(
      "columns",
      card("AUC by day", charts.aucByDay(days, trained), note(AUC_MEANS)),
      card(
        "Calibration",
        charts.calibration(report.calibration),
        note("On the diagonal, the two agree. A larger dot stands for more answers."),
      ),
    ),
    card("Answers a day", charts.answersByDay(days)),
    card("By day", table(header, rows)),
  ];
}

export function quality({ days = "30", class_id }) {
  const body = panel(async () => {
    const report = await get("quality", { days, class_id });
    return [alertsCard(report.alerts), findings(report, days)];
  }, SCORING);
  const options = [...new Set([...PERIODS, days])].map((period) => [period, `Last ${period} days`]);
  const period = select("Period", options, days, (chosen) => {
    days = chosen;
    remember({ days });
    body.reload();
  });
  return [
    heading(
      "Live quality",
      "How well the serving model predicts the answers that came after its training" +
        `${class_id ? `, in the class ${class_id}` : ""}.`,
      period,
    ),
    body,
  ];
}
