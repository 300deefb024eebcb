// Building blocks. Text goes in as text nodes, never as markup.

export function h(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter((child) => child !== null && child !== false));
  return node;
}

export const box = (className, ...children) => h("div", { className }, ...children);
export const card = (title, ...children) => h("section", {}, h("h2", {}, title), ...children);
export const note = (text) => h("p", { className: "note" }, text);
export const empty = (text) => h("p", { className: "empty" }, text);
export const failure = (text) => h("p", { className: "error", role: "alert" }, text);
export const badge = (text, tone = "") => h("span", { className: `badge ${tone}` }, text);
export const button = (text, onclick) => h("button", { type: "button", onclick }, text);

export const figure = (value) => (value == null ? "–" : value.toFixed(3));
export const count = (value) => value.toLocaleString("en");
export const time = (iso) => (iso ? iso.slice(0, 16).replace("T", " ") : "–");

export const address = (view, id) => `#${view}?${new URLSearchParams({ id })}`;
export const link = (view, id, text = id) => h("a", { href: address(view, id) }, text);

export function meter(share) {
  const fill = h("i", {});
  fill.style.width = `${100 * share}%`;
  return h("span", { className: "meter" }, h("span", {}, fill), `${Math.round(100 * share)}%`);
}

export function tiles(values) {
  const tile = ([name, value]) => box("tile", h("span", {}, name), h("b", {}, value));
  return box("tiles", Object.entries(values).map(tile));
}

export function table(header, rows, whenEmpty) {
  if (!rows.length) return empty(whenEmpty);
  const line = (tag, cells) => h("tr", {}, cells.map((cell) => h(tag, {}, cell)));
  const body = h("tbody", {}, rows.map((cells) => line("td", cells)));
  return box("scroll", h("table", {}, h("thead", {}, line("th", header)), body));
}

export function prompt(label, action, submit, properties = {}) {
  const input = h("input", { placeholder: label, ariaLabel: label, required: true, ...properties });
  const onsubmit = (event) => {
    event.preventDefault();
    submit(input.value);
  };
  return h("form", { onsubmit }, input, h("button", {}, action));
}
