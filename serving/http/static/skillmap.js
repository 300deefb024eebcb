// The picture of skills and their prerequisites. It runs across a wide screen, and down a narrow one.

import { address } from "./address.js";
import { skillName } from "./catalogue.js";
import { fitted } from "./charts.js";
import { percent, shorten } from "./format.js";
import { layered } from "./layers.js";
import { svg } from "./parts.js";
import { STATUSES } from "./status.js";

const HEIGHT = 44, GAP = 36, NARROWEST = 104, WIDEST = 168, LETTER = 7.6;

function geometry(layers, room) {
  const depth = layers.length, breadth = Math.max(...layers.map((layer) => layer.length));
  const across = room / depth >= NARROWEST + GAP;
  const width = Math.min(WIDEST, Math.max(NARROWEST, across ? room / depth - GAP : room / breadth - 8));
  const [along, beside] = across ? [Math.min(room / depth, width + 2 * GAP), HEIGHT + 26] : [HEIGHT + GAP, width + 8];
  const turn = (a, b) => (across ? [a, b] : [b, a]), half = (across ? width : HEIGHT) / 2;
  // `side` is -1 where edges enter a node, 0 at its centre and 1 where they leave.
  const point = (node, side) => turn((node.layer + 0.5) * along + side * half, (node.offset + breadth / 2) * beside);
  return { across, width, point, size: turn(depth * along, breadth * beside) };
}

function edge(path, { across, point }, chosen) {
  const steps = path.slice(1).map((node, index) => {
    const [x0, y0] = point(path[index], 1), [x1, y1] = point(node, -1), x = (x0 + x1) / 2, y = (y0 + y1) / 2;
    return `${index ? "L" : "M"}${x0},${y0} C${across ? `${x},${y0} ${x},${y1}` : `${x0},${y} ${x1},${y}`} ${x1},${y1}`;
  });
  const touched = [path[0].id, path.at(-1).id].includes(chosen);
  return svg("path", { class: touched ? "edge chosen" : "edge", d: steps.join(" "), "marker-end": "url(#arrow)" });
}

// `needs` maps each skill to its prerequisites. `mastery`, by skill, colours it for one student.
export function skillMap(needs, { id: chosen, student }, mastery) {
  const { layers, paths } = layered(needs);
  return fitted("skillmap", (room) => {
    const plan = geometry(layers, room), { width } = plan;
    const nodes = layers.flat().filter((node) => node.id !== null).map((node) => {
      const { id } = node, [x, y] = plan.point(node, 0), state = mastery?.get(id), status = STATUSES[state?.status];
      const after = needs.get(id).length ? `, after ${needs.get(id).map(skillName).join(" and ")}` : "";
      return svg(
        "a",
        { href: address("skills", { id, student }), class: `node ${state?.status ?? ""} ${id === chosen ? "chosen" : ""}` },
        svg("title", {}, `${skillName(id)}${status ? ` (${status.text})` : ""}${after}`),
        svg("rect", { x: x - width / 2, y: y - HEIGHT / 2, width, height: HEIGHT, rx: 9 }),
        svg("text", { x, y: status ? y - 3 : y + 5 }, shorten(skillName(id), Math.floor((width - 8) / LETTER) + 2)),
        status && svg("text", { x, y: y + 14 }, state.attempts ? `${status.sign} ${percent(state.mastery)}` : status.text),
      );
    });
    const arrow = svg("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 8, markerHeight: 8, markerUnits: "userSpaceOnUse", orient: "auto" }, svg("path", { d: "M0,0 L8,4 L0,8 z" }));
    // A map that nearly fits is shrunk. A wider one scrolls, since its text would get too small.
    const [right, bottom] = plan.size, scale = right > room && right < 1.25 * room ? room / right : 1;
    const frame = { width: scale * right, height: scale * bottom, viewBox: `0 0 ${right} ${bottom}`, role: "group", "aria-label": "Skills and their prerequisites" };
    return svg("svg", frame, arrow, paths.map((path) => edge(path, plan, chosen)), nodes);
  });
}
