// Small SVG charts. A point's x runs from 0 to 1.

const WIDTH = 480, HEIGHT = 240, LEFT = 48, RIGHT = 36, TOP = 10, BOTTOM = 36;

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const across = (share) => LEFT + share * (WIDTH - LEFT - RIGHT);
const tip = (text) => shape("title", {}, text);

function frame(label, low, high, ticks, format) {
  const up = (value) => HEIGHT - BOTTOM - ((value - low) / (high - low)) * (HEIGHT - BOTTOM - TOP);
  const svg = shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label });
  for (let step = 0; step <= 5; step++) {
    const value = low + ((high - low) * step) / 5, y = up(value);
    svg.append(
      shape("line", { class: "grid", x1: across(0), x2: across(1), y1: y, y2: y }),
      shape("text", { x: LEFT - 6, y: y + 4, "text-anchor": "end" }, format(value)),
    );
  }
  for (const [x, text] of ticks) {
    svg.append(shape("text", { x: across(x), y: HEIGHT - 18, "text-anchor": "middle" }, text));
  }
  return { svg, up };
}

function trace({ svg, up }, points) {
  const path = points.map(({ x, y }) => `${across(x)},${up(y)}`).join(" ");
  svg.append(shape("polyline", { class: "trace", points: path }));
  for (const { x, y, r = 3.5, text } of points) {
    svg.append(shape("circle", { class: "mark", cx: across(x), cy: up(y), r }, tip(text)));
  }
  return svg;
}

function calendar(days) {
  const number = (day) => Date.parse(day.day) / 864e5;
  const span = number(days.at(-1)) - number(days[0]) + 1;
  const place = (day) => (number(day) - number(days[0]) + 0.5) / span;
  const ticks = [...new Set([days[0], days.at(-1)])].map((day) => [place(day), day.day]);
  return { span, place, ticks };
}

export function answersByDay(days) {
  const { span, place, ticks } = calendar(days);
  const most = Math.max(5, ...days.map((day) => day.answers)), unit = 10 ** Math.floor(Math.log10(most / 5));
  const top = 5 * unit * Math.ceil(most / 5 / unit);
  const { svg, up } = frame("Answers a day", 0, top, ticks, (n) => n.toLocaleString("en", { notation: "compact" }));
  const width = Math.min(40, (0.8 * (across(1) - across(0))) / span);
  for (const day of days) {
    const x = across(place(day)) - width / 2, y = up(day.answers);
    svg.append(shape("rect", { class: "mark", x, y, width, height: up(0) - y, rx: 2 }, tip(`${day.day}: ${day.answers}`)));
  }
  return svg;
}

export function aucByDay(days) {
  const { place, ticks } = calendar(days);
  const points = days
    .filter((day) => day.metrics?.auc != null)
    .map((day) => ({ x: place(day), y: day.metrics.auc, text: `${day.day}: ${day.metrics.auc.toFixed(3)}` }));
  const low = points.some(({ y }) => y < 0.5) ? 0 : 0.5;
  return trace(frame("AUC by day", low, 1, ticks, (n) => n.toFixed(1)), points);
}

export function calibration(bins) {
  const ticks = [0, 0.2, 0.4, 0.6, 0.8, 1].map((x) => [x, x.toFixed(1)]);
  const chart = frame("Calibration", 0, 1, ticks, (n) => n.toFixed(1));
  chart.svg.append(
    shape("line", { class: "guide", x1: across(0), y1: chart.up(0), x2: across(1), y2: chart.up(1) }),
    shape("text", { x: across(0.5), y: HEIGHT - 2, "text-anchor": "middle" }, "predicted probability"),
  );
  const most = Math.max(...bins.map((bin) => bin.count));
  const point = (bin) => ({ x: bin.predicted, y: bin.observed, r: 2 + 5 * Math.sqrt(bin.count / most), text: `${bin.count} answers` });
  return trace(chart, bins.map(point));
}
