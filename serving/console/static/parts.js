// Building blocks. Text goes in as text nodes, never as markup.

import { address } from "./address.js";
import { fromNow, percent, time } from "./format.js";

const renderable = (children) => children.flat(Infinity).filter((child) => child || child === 0);
export const fill = (node, ...children) => node.replaceChildren(...renderable(children));

export function h(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  fill(node, children);
  return node;
}

export function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  fill(node, children);
  return node;
}

export const box = (className, ...children) => h("div", { className }, children);
export const card = (title, ...children) => h("section", {}, title && h("h2", {}, title), children);
export const heading = (title, lead, ...tools) =>
  box("heading", box("", h("h1", {}, title), lead && note(lead)), tools);
export const note = (...text) => h("p", { className: "note" }, text);
export const small = (...text) => h("small", {}, text);
export const empty = (...text) => box("empty", text);
export const command = (text) => h("code", {}, text);
export const notice = (...text) => h("p", { className: "notice" }, text);
export const failure = (text) => h("p", { className: "notice bad", role: "alert" }, text);
export const loading = (text = "Loading…") =>
  h("p", { className: "loading", role: "status" }, text);
export const badge = (text, tone = "") => h("span", { className: `badge ${tone}` }, text);
export const button = (text, onclick, className = "") =>
  h("button", { type: "button", onclick, className }, text);
export const link = (view, parameters, ...text) =>
  h("a", { href: address(view, parameters) }, text);
export const relativeTime = (iso) =>
  iso ? h("time", { dateTime: iso, title: time(iso) }, fromNow(iso)) : "–";

export function meter(share, low, high) {
  const bar = h("i", {});
  const interval = low != null && h("u", {});
  bar.style.width = `${100 * Math.max(0, share)}%`;
  if (interval)
    Object.assign(interval.style, { left: `${100 * low}%`, width: `${100 * (high - low)}%` });
  const title = interval ? `Likely between ${percent(low)} and ${percent(high)}` : "";
  return h("span", { className: "meter", title }, h("span", {}, bar, interval), percent(share));
}

// Each tile is [name, value, optional remark]. Falsy tiles are left out.
export function tiles(...values) {
  return box(
    "tiles",
    values
      .filter(Boolean)
      .map(([name, value, remark]) =>
        box("tile", h("span", {}, name), h("b", {}, value), remark && small(remark)),
      ),
  );
}

export function facts(pairs) {
  const filled = pairs.filter(([, value]) => value != null);
  return h(
    "dl",
    {},
    filled.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

// A cell carries its column's name, which a phone shows beside it in place of the header.
export function tableRow(header, cells) {
  return h(
    "tr",
    {},
    cells.map((content, column) => {
      const cell = h("td", {}, content);
      cell.dataset.label = header[column];
      return cell;
    }),
  );
}

export function table(header, rows) {
  const names = h(
    "tr",
    {},
    header.map((name) => h("th", { scope: "col" }, name)),
  );
  return h(
    "table",
    { className: "list" },
    h("thead", {}, names),
    h(
      "tbody",
      {},
      rows.map((cells) => tableRow(header, cells)),
    ),
  );
}

export const field = (label, name, value, properties = {}) =>
  h("input", {
    name,
    value: value ?? "",
    placeholder: label,
    ariaLabel: label,
    autocomplete: "off",
    ...properties,
  });

export const labelled = (text, control) =>
  h("label", { className: "labelled" }, h("span", {}, text), control);

// Enter submits a form from any field but one of several lines, which needs Ctrl or ⌘ with it.
export function submitOnEnter(event) {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  event.currentTarget.querySelector("button:not([type=button])")?.click();
}

// `submit` is given the fields' values by name.
export function form(action, submit, ...fields) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(Object.fromEntries(new FormData(event.target)));
  };
  return h(
    "form",
    { onsubmit, onkeydown: submitOnEnter },
    fields,
    h("button", { className: "primary" }, action),
  );
}

export function select(label, options, chosen, choose) {
  const entries = options.map(([value, text]) =>
    h("option", { value, selected: value === chosen }, text),
  );
  return h(
    "select",
    { name: label, ariaLabel: label, onchange: (event) => choose(event.target.value) },
    entries,
  );
}

export function toast(text) {
  const node = document.querySelector("#toast");
  node.textContent = text;
  setTimeout(() => node.textContent === text && node.replaceChildren(), 8000);
}
