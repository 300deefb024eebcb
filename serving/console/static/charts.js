// SVG charts. Each is drawn at the width that it has, so that its text keeps its size on a phone.

import { DAY_MS, count, date, figure, percent, plural, time } from "./format.js";
import { box, empty, fill, h, loading, svg } from "./parts.js";

const HEIGHT = 220;
const LEFT = 42;
const RIGHT = 22;
const TOP = 10;
const BOTTOM = 26;
const TITLE_ROOM = 18;
const TICK_WIDTH = 72;
const FIFTHS = [0, 0.2, 0.4, 0.6, 0.8, 1];
const tip = (text) => svg("title", {}, text);

export function responsive(className, draw) {
  const node = box(className, loading());
  let drawn = 0;
  new ResizeObserver(() =>
    requestAnimationFrame(() => {
      if (!node.clientWidth || node.clientWidth === drawn) return;
      drawn = node.clientWidth;
      fill(node, draw(drawn));
    }),
  ).observe(node);
  return node;
}

// `levels` are the heights of the grid, lowest first. A tick is a place from 0 to 1, and its text.
// `titles` are those of the horizontal and the vertical axis.
function chart(label, levels, format, ticks, marks, titles) {
  const [left, bottom] = [LEFT, BOTTOM].map((margin) => margin + (titles ? TITLE_ROOM : 0));
  return responsive("chart", (width) => {
    const x = (place) => left + place * (width - left - RIGHT);
    const y = (value) =>
      HEIGHT -
      bottom -
      ((value - levels[0]) / (levels.at(-1) - levels[0])) * (HEIGHT - bottom - TOP);
    const grid = levels.map((value) => [
      svg("line", { class: "grid", x1: x(0), x2: x(1), y1: y(value), y2: y(value) }),
      svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, format(value)),
    ]);
    let nextFreeX = -Infinity;
    const labels = ticks.map(([place, text]) => {
      if (x(place) < nextFreeX) return null;
      nextFreeX = x(place) + Math.min(TICK_WIDTH, 12 * text.length);
      return svg("text", { x: x(place), y: HEIGHT - bottom + 19, "text-anchor": "middle" }, text);
    });
    const title = (text, transform) => svg("text", { transform, "text-anchor": "middle" }, text);
    return svg(
      "svg",
      { width, height: HEIGHT, role: "img", "aria-label": label },
      grid,
      labels,
      titles && [
        title(titles[0], `translate(${x(0.5)} ${HEIGHT - 5})`),
        title(titles[1], `translate(12 ${(HEIGHT - bottom + TOP) / 2}) rotate(-90)`),
      ],
      marks(x, y),
    );
  });
}

function line(points, x, y, kind = "") {
  const path = points.map((point) => `${x(point.x)},${y(point.y)}`).join(" ");
  const radius = points.length > 40 ? 1.5 : 3;
  const dots = points.map((point) =>
    svg("circle", { cx: x(point.x), cy: y(point.y), r: point.r ?? radius }, tip(point.text)),
  );
  return svg("g", { class: `series ${kind}` }, svg("polyline", { points: path }), dots);
}

function calendar(days) {
  const number = (day) => Date.parse(day.day) / DAY_MS;
  const span = number(days.at(-1)) - number(days[0]) + 1;
  const place = (day) => (number(day) - number(days[0]) + 0.5) / span;
  return { span, place, ticks: days.map((day) => [place(day), date(day.day, "UTC")]) };
}

export function answersByDay(days) {
  const { span, place, ticks } = calendar(days);
  const most = Math.max(5, ...days.map((day) => day.answers));
  const unit = 10 ** Math.floor(Math.log10(most / 5));
  const top = 5 * unit * Math.ceil(most / 5 / unit);
  const compact = (n) => n.toLocaleString("en", { notation: "compact" });
  return chart(
    "Answers a day",
    FIFTHS.map((share) => share * top),
    compact,
    ticks,
    (x, y) => {
      const width = Math.min(40, (0.75 * (x(1) - x(0))) / span);
      return days.map((day) => {
        const bar = {
          class: "bar",
          x: x(place(day)) - width / 2,
          y: y(day.answers),
          width,
          height: y(0) - y(day.answers),
          rx: 2,
        };
        return svg("rect", bar, tip(`${day.day}: ${count(day.answers)}`));
      });
    },
  );
}

export function aucByDay(days, withBaseline) {
  const { place, ticks } = calendar(days);
  const series = (field) =>
    days
      .filter((day) => day[field]?.auc != null)
      .map((day) => ({
        x: place(day),
        y: day[field].auc,
        text: `${day.day}: ${day[field].auc.toFixed(3)}`,
      }));
  const model = series("metrics");
  const baseline = withBaseline ? series("baseline") : [];
  if (model.length < 2) {
    const comparison = baseline.length ? `, against the baseline's ${figure(baseline[0].y)}` : "";
    return empty(
      model.length
        ? `One day so far, with an AUC of ${figure(model[0].y)}${comparison}. ` +
            "A chart follows with the second."
        : "No day has both right and wrong answers yet.",
    );
  }
  const values = [...model, ...baseline].map((point) => point.y);
  const low = Math.floor(10 * Math.min(0.7, ...values));
  const high = Math.ceil(10 * Math.max(0.8, ...values));
  const step = high - low > 3 ? 1 : 0.5;
  const levels = Array.from(
    { length: (high - low) / step + 1 },
    (_, level) => (low + level * step) / 10,
  );
  const entry = (kind, text) => h("span", {}, h("i", { className: `stroke ${kind}` }), text);
  return [
    chart(
      "AUC by day",
      levels,
      (n) => n.toFixed(2),
      ticks,
      (x, y) => [line(baseline, x, y, "rival"), line(model, x, y)],
    ),
    withBaseline && box("legend", entry("", "Serving model"), entry("rival", "Baseline")),
  ];
}

export function calibration(bins) {
  const most = Math.max(...bins.map((bin) => bin.count));
  const points = bins.map((bin) => ({
    x: bin.predicted,
    y: bin.observed,
    r: 2 + 4 * Math.sqrt(bin.count / most),
    text: plural(bin.count, "answer"),
  }));
  return chart(
    "Calibration",
    FIFTHS,
    percent,
    FIFTHS.map((share) => [share, percent(share)]),
    (x, y) => [
      svg("line", { class: "guide", x1: x(0), y1: y(0), x2: x(1), y2: y(1) }),
      line(points, x, y),
    ],
    ["Predicted chance", "Share answered right"],
  );
}

// Answers are spaced evenly and labelled with dates, since a time axis would squash each burst.
export function progress(history, skill) {
  const place = (index) => (history.length > 1 ? index / (history.length - 1) : 0.5);
  const labels = history.map((point) => (point.at ? date(point.at) : `no. ${point.attempts}`));
  const ticks = labels
    .map((text, index) => [place(index), text])
    .filter(([, text], index) => text !== labels[index - 1]);
  const tooltip = ({ level, attempts, at }) =>
    `${percent(level)} after ${plural(attempts, "answer")}${at ? `, ${time(at)}` : ""}`;
  const points = history.map((point, index) => ({
    x: place(index),
    y: point.level,
    text: tooltip(point),
  }));
  const label =
    `Level in ${skill}, from ${percent(history[0].level)} ` + `to ${percent(history.at(-1).level)}`;
  return chart(label, FIFTHS, percent, ticks, (x, y) => {
    const outline = [
      [points[0].x, 0],
      ...points.map((point) => [point.x, point.y]),
      [points.at(-1).x, 0],
    ];
    return [
      svg("polygon", {
        class: "area",
        points: outline.map(([a, b]) => `${x(a)},${y(b)}`).join(" "),
      }),
      line(points, x, y),
    ];
  });
}
