// One function a view. Each is given the id in the address, and `act`, which runs a change and redraws.

import { get, post } from "./api.js";
import * as charts from "./charts.js";
import { address, badge, box, button, card, count, empty, figure, h, link, meter, note, prompt, table, tiles, time } from "./parts.js";

const HISTORY = 200;

export async function models(_, act) {
  const { promoted, pinned, models: all } = await get("models");
  const confirmed = (question, route) => () => confirm(question) && act(() => post(route));
  const serving = all.find((model) => model.promoted)?.metrics;
  const rows = all.toReversed().map(({ version, metrics, ...model }) => [
    version,
    time(model.created_at),
    ...[metrics.validation?.auc, metrics.test?.auc, metrics.test_best_lr?.auc, metrics.test?.ece].map(figure),
    count(model.parameters),
    link("report", version, "Report"),
    model.promoted
      ? box("actions", badge(pinned ? "serving, pinned" : "serving", "good"), button("Roll back", confirmed(`Undo the promotion of version ${version}?`, "models/rollback")))
      : button("Promote", confirmed(`Serve version ${version}?`, `models/${version}/promote`)),
  ]);
  const header = ["Version", "Trained (UTC)", "Validation AUC", "Test AUC", "Best-LR", "Test ECE", "Parameters", "", ""];
  return [
    tiles({
      "Serving version": promoted,
      "Test AUC": figure(serving?.test?.auc),
      "Logistic regression's": figure(serving?.test_best_lr?.auc),
      "Calibration error": figure(serving?.test?.ece),
    }),
    card(
      "Models",
      table(header, rows, "No model yet, so the baseline serves. Train one with: tutortrace train --promote"),
      pinned && note("A rollback pinned this version: train --promote leaves it until you promote another, or run tutortrace models unpin."),
    ),
  ];
}

export async function report(version) {
  const srcdoc = await get(`models/${encodeURIComponent(version)}/report`);
  return [h("a", { href: "#models" }, "← Models"), h("iframe", { sandbox: "", title: "Model report", srcdoc })];
}

export async function quality() {
  const { model_version: version, overall, days, calibration } = await get("quality");
  if (!days.length) {
    const since = version === "baseline" ? "" : `, since version ${version} was trained`;
    return [card("Live quality", empty(`No answers have arrived in the last 30 days${since}.`))];
  }
  const scored = (draw) => (overall ? draw() : empty("The baseline is not scored. Promote a model."));
  const rows = days.toReversed().map(({ day, answers, metrics: m }) => [day, count(answers), ...[m?.auc, m?.log_loss, m?.ece].map(figure)]);
  return [
    tiles({
      "Serving version": version,
      "Answers": count(days.reduce((sum, day) => sum + day.answers, 0)),
      "AUC": figure(overall?.auc),
      "Log loss": figure(overall?.log_loss),
      "Calibration error": figure(overall?.ece),
    }),
    box(
      "columns",
      card("Answers a day", charts.answersByDay(days)),
      card("AUC by day", scored(() => charts.aucByDay(days))),
      card("Calibration", scored(() => charts.calibration(calibration)), note("The share correct at each prediction. On the diagonal, the two agree.")),
      card("By day", table(["Day (UTC)", "Answers", "AUC", "Log loss", "ECE"], rows), note("Answers of the last 30 days that arrived after the model was trained.")),
    ),
  ];
}

function finder(view, label, id) {
  return prompt(label, "Show", (value) => (location.hash = address(view, value)), { value: id ?? "" });
}

export async function student(id) {
  const search = finder("student", "Student id", id);
  if (!id) return [search, card("Student", empty("Enter a student's id to see their history, mastery and what to practise next."))];
  const [history, mastery, advice] = await Promise.all([
    get("interactions", { student_id: id, limit: HISTORY, newest_first: true }),
    get("mastery", { student_id: id }),
    post("recommend", { student_id: id, k: 10 }),
  ]);
  const skills = mastery.skills
    .toSorted((a, b) => b.attempts - a.attempts)
    .map((s) => [s.skill, meter(s.mastery), count(s.attempts), time(s.last_practice).slice(0, 10)]);
  const next = advice.items.map((i) => [link("item", i.item_id), meter(i.probability), i.reason.replaceAll("_", " ")]);
  const answers = history.interactions.map((a) => [
    time(a.timestamp),
    link("item", a.item_id),
    a.correct ? badge("right", "good") : badge("wrong", "bad"),
    a.elapsed_ms == null ? "–" : `${Math.round(a.elapsed_ms / 1000)} s`,
    a.group_id ?? "",
  ]);
  return [
    search,
    !answers.length && note("This student has no answers, so these are the figures of any newcomer."),
    box(
      "columns",
      card("Mastery", table(["Skill", "Mastery", "Attempts", "Last practice"], skills, "No item has a skill yet.")),
      card("Recommended next", table(["Item", "Chance of success", "Why"], next, "There is no item to recommend.")),
    ),
    card(
      "History",
      table(["Submitted (UTC)", "Item", "Answer", "Time spent", "Group"], answers, "No answers yet."),
      history.next_cursor && note(`The latest ${HISTORY} answers.`),
    ),
  ];
}

export async function item(id) {
  const search = finder("item", "Item id", id);
  if (!id) {
    const rows = (await get("items", { limit: 50 })).items.map((i) => [link("item", i.item_id), (i.skills ?? []).map((s) => badge(s)), (i.text ?? "").slice(0, 120)]);
    return [search, card("The first items of the catalogue", table(["Item", "Skills", "Text"], rows, "The catalogue is empty. Import a log, or post items."))];
  }
  const [found] = (await get("items", { item_id: id })).items;
  if (!found) return [search, card(id, empty("The catalogue has no item with this id."))];
  const nearest = await get("items/similar", { item_id: id, k: 10 }).catch((error) => {
    if (error.code === "unknown_item") return { items: [] };
    throw error;
  });
  const pairs = (features) => Object.entries(features).map(([name, value]) => `${name}: ${value}`).join(", ");
  const facts = [
    ["Status", found.active === false ? badge("retired", "bad") : badge("active", "good")],
    ["Text", found.text],
    ["Skills", found.skills?.map((skill) => badge(skill))],
    ["Topic", found.topic],
    ["Bundle", found.bundle],
    ["Parts", found.parts?.map(pairs).join("\n")],
    ...Object.entries(found.features ?? {}).map(([name, value]) => [name, String(value)]),
  ].filter(([, value]) => value != null);
  const rows = nearest.items.map((i) => [link("item", i.item_id), meter(i.score), count(i.support)]);
  return [
    search,
    box(
      "columns",
      card(id, h("dl", {}, facts.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]))),
      card("Nearest items", table(["Item", "Similarity", "Answers behind it"], rows, "None: it is retired, or nothing known of it resembles another item.")),
    ),
  ];
}
