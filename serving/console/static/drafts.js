// What was typed and not yet saved. It outlasts the view and a reload, but not the key.

const STORED = "tutortrace-drafts";
const drafts = new Map(JSON.parse(sessionStorage.getItem(STORED)));

export const draft = (name) => drafts.get(name);

// An empty value removes the draft.
export function keepDraft(name, value) {
  if (value) drafts.set(name, value);
  else drafts.delete(name);
}

// Makes a field begin with its draft, and keep what is typed.
export function drafted(name, input) {
  input.value = draft(name) ?? "";
  input.addEventListener("input", () => keepDraft(name, input.value));
  return input;
}

// A phone may discard a hidden tab without another event.
for (const event of ["visibilitychange", "pagehide"])
  addEventListener(event, () => sessionStorage.setItem(STORED, JSON.stringify([...drafts])));
document.querySelector("#sign-out").addEventListener("click", () => {
  drafts.clear();
  sessionStorage.removeItem(STORED);
});
