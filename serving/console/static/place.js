// Each entry of the browser's history keeps the reader's place: how far its lists were read and
// scrolled.

const main = document.querySelector("main");
let entry = null;
let place = {};

// A view is drawn after the browser would have scrolled it.
history.scrollRestoration = "manual";

function savePlace() {
  if (entry)
    sessionStorage.setItem(
      entry,
      JSON.stringify({ ...place, top: scrollY, height: main.offsetHeight }),
    );
}
addEventListener("pagehide", savePlace);

// Shows `waiting` in place of the view that is left. The page keeps its former height until it has
// loaded.
export function restorePlace(waiting) {
  savePlace();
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

// Saves and restores the scroll position of a node that has its own scroll bars.
export function keepScroll(name, node) {
  const { offsets } = place;
  const observer = new ResizeObserver(() => {
    if (!node.isConnected) return;
    node.scrollTo(...(offsets[name] ?? [0, 0]));
    node.onscroll = () => (offsets[name] = [node.scrollLeft, node.scrollTop]);
    observer.disconnect();
  });
  observer.observe(node);
  return node;
}
