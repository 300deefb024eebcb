// The picture of skills and their prerequisites. The browser lays the skills out, and the arrows
// are drawn to fit.

import { skillName } from "./catalogue.js";
import { responsive } from "./charts.js";
import { percent } from "./format.js";
import { layered } from "./layers.js";
import { box, fill, h, link, note, small, svg } from "./parts.js";
import { keepScroll } from "./place.js";
import { STATUSES } from "./status.js";

const NODE_WIDTH = 104;
const GAP = 28;
const PHONE_WIDTH = 600;

// `course` has each skill's `links`, and perhaps a `student` and their `mastery` by skill.
export function skillNode(id, { links, student, mastery }, chosen) {
  const state = mastery?.get(id);
  const status = STATUSES[state?.status];
  const { before } = links.get(id);
  const node = link(
    "skills",
    { id, student },
    skillName(id),
    state?.attempts > 0 && small(`${status.sign} ${percent(state.level)}`),
  );
  const title = [status?.text, before.length && `Builds on ${before.map(skillName).join(", ")}`]
    .filter(Boolean)
    .join(". ");
  return Object.assign(node, {
    className: `node ${state?.status ?? ""} ${id === chosen ? "chosen" : ""}`,
    title,
  });
}

function edge(path, across, chosen) {
  // `side` is 0 where edges enter a node, and 1 where they leave.
  const point = (
    { element: { offsetLeft: x, offsetTop: y, offsetWidth: width, offsetHeight: height } },
    side,
  ) => (across ? [x + side * width, y + height / 2] : [x + width / 2, y + side * height]);
  const steps = path.slice(1).map((node, index) => {
    const [x0, y0] = point(path[index], 1);
    const [x1, y1] = point(node, 0);
    const x = (x0 + x1) / 2;
    const y = (y0 + y1) / 2;
    const controls = across ? `${x},${y0} ${x},${y1}` : `${x0},${y} ${x1},${y}`;
    return `${index ? "L" : "M"}${x0},${y0} C${controls} ${x1},${y1}`;
  });
  const [x, y] = point(path.at(-1), 0);
  const head = across ? `M${x - 5},${y - 3} l5,3 l-5,3` : `M${x - 3},${y - 5} l3,5 l3,-5`;
  const touched = [path[0].id, path.at(-1).id].includes(chosen);
  return svg("path", { class: touched ? "edge chosen" : "edge", d: `${steps.join(" ")} ${head}` });
}

// The map runs left to right if it fits, or else top to bottom. If neither fits, it scrolls, or on
// a phone becomes a list of steps.
export function skillMap(ids, course, chosen) {
  const { layers, paths } = layered(
    new Map(
      ids.map((id) => [id, course.links.get(id).before.filter((earlier) => ids.includes(earlier))]),
    ),
  );
  for (const node of layers.flat())
    node.element = node.id === null ? h("i", {}) : skillNode(node.id, course, chosen);
  const breadth = Math.max(
    ...layers.map((layer) => layer.filter((node) => node.id !== null).length),
  );
  return responsive("skillmap", (width) => {
    const fitsAcross = layers.length * (NODE_WIDTH + GAP) <= width + GAP;
    const fitsDown = breadth * (NODE_WIDTH + 6) <= width;
    if (!fitsAcross && !fitsDown && width < PHONE_WIDTH) {
      return layers.map((layer, step) => [
        note(`Step ${step + 1} of ${layers.length}`),
        box(
          "nodes",
          layer.map((node) => node.id !== null && node.element),
        ),
      ]);
    }
    const across = fitsAcross || !fitsDown;
    const edges = svg("svg", { "aria-hidden": true });
    const graph = box(
      across ? "graph across" : "graph down",
      edges,
      layers.map((layer) =>
        box(
          "",
          layer.map((node) => node.element),
        ),
      ),
    );
    new ResizeObserver(() =>
      fill(
        edges,
        paths.map((path) => edge(path, across, chosen)),
      ),
    ).observe(graph);
    return [
      !fitsAcross && !fitsDown && note("Scroll sideways for the later skills →"),
      keepScroll(`map of ${ids[0]}`, box("scroller", graph)),
    ];
  });
}
