// Each entry of the browser's history keeps the reader's place: how far its lists were read and scrolled.

const main = document.querySelector("main");
let entry = null;
let place = {};

// A view is drawn after the browser would have scrolled it.
history.scrollRestoration = "manual";

function leave() {
  if (entry)
    sessionStorage.setItem(
      entry,
      JSON.stringify({ ...place, top: scrollY, height: main.offsetHeight }),
    );
}
addEventListener("pagehide", leave);

// Shows `waiting` in place of the view that is left. The page keeps its former height until it has loaded.
export function arrive(waiting) {
  leave();
  if (!history.state) history.replaceState(`tutortrace-place-${Math.random()}`, "");
  entry = history.state;
  place = JSON.parse(sessionStorage.getItem(entry)) ?? {
    top: 0,
    height: 0,
    lengths: {},
    offsets: {},
  };
  main.style.setProperty("--former-height", `${place.height}px`);
  main.replaceChildren(waiting);
  scrollTo(0, place.top);
}

// The number of rows that were read of each list, by its name.
export const listLengths = () => place.lengths;

// This is for a node that scrolls by itself.
export function keepScroll(name, node) {
  const { offsets } = place;
  const shown = new ResizeObserver(() => {
    node.scrollTo(...(offsets[name] ?? [0, 0]));
    node.onscroll = () => (offsets[name] = [node.scrollLeft, node.scrollTop]);
    shown.disconnect();
  });
  shown.observe(node);
  return node;
}
