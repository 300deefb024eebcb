// The admin's front page: the serving model, its recent quality, training, and the last answer.

import { refresh } from "./address.js";
import { errorMessage, get } from "./api.js";
import { isRetired, cachedItem, loadItems } from "./catalogue.js";
import * as charts from "./charts.js";
import { DAY_MS, figure, plural, time, codeToWords } from "./format.js";
import { addAnswers, addItems, addSkills, train } from "./guidance.js";
import { statisticsPages } from "./health.js";
import { panel } from "./loading.js";
import { BASELINE, modelName, outcomeOf } from "./models.js";
import {
  box,
  button,
  card,
  command,
  h,
  heading,
  link,
  note,
  small,
  relativeTime,
} from "./parts.js";
import { AUC_MEANS, SCORING, coverage } from "./quality.js";

const QUIET_DAYS = 7;
const MAX_COUNTED = 20;

function gettingStarted() {
  const step = (title, ...text) => h("li", {}, h("b", {}, title), h("p", {}, text));
  return card(
    "The service is running, and no answers have arrived yet",
    h(
      "ol",
      { className: "steps" },
      step("Bring in answers", addAnswers(), ". Predictions work from the first one."),
      step("Describe the course", addItems(), ". ", addSkills(), "."),
      step("Train when there are enough", train(), ". This page says when."),
    ),
    note("To look around with a simulated course first, run ", command("tutortrace demo")),
  );
}

// A check gives a value, a remark, the link to act on it, and whether it needs attention.
function serving({ promoted, pinned, models }) {
  const model = models.find((each) => each.version === promoted);
  return {
    value: `${codeToWords(modelName(promoted))}${pinned ? ", pinned" : ""}`,
    remark: [
      model
        ? ["Trained ", relativeTime(model.created_at), "."]
        : "It learns from every answer, with no training.",
      pinned && " A rollback pinned it, so training will not replace it until you promote a model.",
    ],
    more: link("models", {}, "Models"),
  };
}

function accuracy(quality) {
  const { model_version: version, overall, baseline } = quality;
  const lead = overall?.auc - baseline?.auc;
  const margin =
    Math.abs(lead) < 0.0005
      ? "Level with"
      : `${figure(Math.abs(lead))} ${lead < 0 ? "below" : "above"}`;
  const compared = version !== BASELINE && overall?.auc != null;
  return {
    value: overall?.auc == null ? "No AUC yet" : `AUC ${figure(overall.auc)}`,
    remark: overall
      ? [compared && `${margin} the baseline's ${figure(baseline.auc)}. `, coverage(quality)]
      : "There are no recent answers to score.",
    more: link("quality", {}, "Live quality"),
  };
}

const training = ({ retrain, advice }) => ({
  value: retrain ? "Time to train" : "Not needed now",
  remark: [advice, retrain && [" ", train()]],
  problem: retrain,
});

function lastAnswer({ last_answer: last }) {
  if (!last) return { value: "None yet" };
  const quiet = Date.now() - Date.parse(last) > QUIET_DAYS * DAY_MS;
  return {
    value: relativeTime(last),
    remark: quiet
      ? `Nothing has arrived for over ${QUIET_DAYS} days. If students are at work, ` +
        "check what sends their answers."
      : `It arrived on ${time(last)}.`,
    more: link("students", {}, "Students"),
    problem: quiet,
  };
}

function answerKeys({ rows: { length: number }, more }) {
  return {
    value: number
      ? `${more ? "At least " : ""}${plural(number, "suspect item")}`
      : more
        ? "None found so far"
        : "None suspect",
    remark: [
      "A key is suspect where stronger students do worse than weaker ones.",
      more && " Not every item has been checked.",
    ],
    more: link("health", { flag: number ? "suspect_key" : null }, "Item health"),
    problem: number > 0,
  };
}

const alerts = ({ alerts: active }) => ({
  value: active.length ? plural(active.length, "alert") : "None",
  remark: active.length > 0 && `${active[0].detail} ${active[0].advice}`,
  more: active.length > 0 && link("quality", {}, "See the alerts"),
  problem: active.length > 0,
});

// Training is overdue after twice the interval between the last two runs, and at least two days.
function lastRun({ trainings: [last, earlier] }) {
  if (!last) return { value: "None yet" };
  const age = Date.now() - Date.parse(last.started_at);
  const overdue =
    earlier &&
    age > Math.max(2 * DAY_MS, 2 * (Date.parse(last.started_at) - Date.parse(earlier.started_at)));
  return {
    value: outcomeOf(last)[0],
    remark: [
      "It began ",
      relativeTime(last.started_at),
      ". ",
      overdue && "None has run since. ",
      last.detail,
    ],
    more: link("models", {}, "Every run"),
    problem: overdue || last.outcome === "failed" || (last.outcome === "started" && age > DAY_MS),
  };
}

const failed = (error) => ({
  value: "Could not be checked",
  remark: errorMessage(error),
  more: button("Try again", refresh, "plain"),
  problem: true,
});

// A retired item has been dealt with, so it no longer asks for attention.
async function suspectsInUse() {
  const { rows, more } = await statisticsPages("suspect_key")(MAX_COUNTED);
  await loadItems(rows.map((row) => row.item_id));
  return { rows: rows.filter((row) => !isRetired(cachedItem(row.item_id))), more };
}

// Each check fails by itself, so that the others are still shown.
async function summary() {
  const registry = get("models");
  const scoring = get("quality");
  const checks = [
    ["Serving", registry, serving],
    ["Last 30 days", scoring, accuracy],
    ["Alerts", scoring, alerts],
    ["Training", scoring, training],
    ["Last run", registry, lastRun],
    ["Last answer", scoring, lastAnswer],
    ["Answer keys", suspectsInUse(), answerKeys],
  ];
  const all = await Promise.all(
    checks.map(async ([name, reply, check]) => ({
      name,
      ...(await reply.then(check).catch(failed)),
    })),
  );
  const quality = await scoring.catch(() => null);
  const problems = all.filter((check) => check.problem);
  const isEmpty = quality?.last_answer === null;
  const verdict = problems.length
    ? `! Needs a look: ${problems.map((check) => check.name.toLowerCase()).join(", ")}`
    : "✓ All is well";
  const tile = ({ name, value, remark, more, problem }) =>
    box(
      problem ? "tile warn" : "tile",
      h("span", {}, problem && "! ", name),
      h("b", {}, value),
      small(remark),
      more,
    );
  const headline = h("h2", { className: `verdict ${problems.length ? "warn" : "good"}` }, verdict);
  if (isEmpty)
    return [
      problems.length > 0 && [headline, box("tiles checks", problems.map(tile))],
      gettingStarted(),
    ];
  return [
    headline,
    box("tiles checks", all.map(tile)),
    quality?.days?.length > 0 &&
      box(
        "columns",
        card(
          "AUC by day",
          charts.aucByDay(quality.days, quality.model_version !== BASELINE),
          note(AUC_MEANS),
        ),
        card("Answers a day", charts.answersByDay(quality.days)),
      ),
  ];
}

export const overview = () => [heading("Overview"), panel(summary, SCORING)];
