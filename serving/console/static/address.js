// A view's address is its name and its parameters, after the #.

import { queryString } from "./api.js";

export function address(view, parameters = {}) {
  const query = queryString(parameters);
  return query ? `#${view}?${query}` : `#${view}`;
}

export function current() {
  const [view, ...query] = location.hash.slice(1).split("?");
  return { view, parameters: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

export const refresh = () => dispatchEvent(new Event("refresh"));

// Going to the address that is already shown loads it again.
export function go(view, parameters) {
  const before = location.hash;
  location.hash = address(view, parameters);
  if (location.hash === before) refresh();
}

// Keeps a choice in the address without drawing the view again.
export function remember(changes) {
  const { view, parameters } = current();
  history.replaceState(history.state, "", address(view, { ...parameters, ...changes }));
}
