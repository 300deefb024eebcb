// Draws the view that the address names, or asks for a key.

import { current } from "./address.js";
import { KEY_PROBLEMS, cancelReads, explanation, get, key } from "./api.js";
import { forgetCatalogue } from "./catalogue.js";
import { classView } from "./class.js";
import { health } from "./health.js";
import { item } from "./item.js";
import { items } from "./items.js";
import { models, report } from "./models.js";
import { overview } from "./overview.js";
import { box, button, card, command, failure, field, fill, form, heading, link, loading, note } from "./parts.js";
import { arrive } from "./place.js";
import { quality } from "./quality.js";
import { skills } from "./skills.js";
import { student } from "./student.js";
import { students } from "./students.js";

// A view is given the address's parameters and a promise of the model registry, and returns its nodes.
const VIEWS = { overview, class: classView, students, student, skills, items, item, health, models, report, quality };
const TABS = { student: "students", item: "items", report: "models" };
const main = document.querySelector("main"), signOut = document.querySelector("#sign-out");
let latest = 0;

const unknown = () => heading("There is no such view", link("overview", {}, "Go to the overview"));

function show(...parts) {
  fill(main, parts);
  document.title = `${main.querySelector("h1")?.textContent ?? "Console"} · TutorTrace`;
  signOut.hidden = !key.get();
}

function signIn(problem) {
  latest++;
  cancelReads();
  key.forget();
  document.querySelector("dialog")?.remove();
  const input = field("Admin key", "key", "", { type: "password", required: true });
  const submit = (values) => {
    key.set(values.key.trim());
    draw();
  };
  const help = note("Make one with ", command("tutortrace keys create --role admin"));
  show(heading("The console needs an admin key"), problem && failure(problem), card(null, form("Open", submit, input), help));
  input.focus();
}

async function draw() {
  const { view, parameters } = current(), name = view || "overview", turn = ++latest;
  const focused = document.activeElement, wasInside = main.contains(focused);
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash === `#${TABS[name] ?? name}` ? "page" : null;
  }
  cancelReads();
  forgetCatalogue();
  arrive(loading());
  // This call makes every view ask for an admin key. Any other failure concerns only the views of models.
  const registry = get("models");
  await Promise.allSettled([registry]);
  if (turn !== latest) return;
  let parts;
  try {
    parts = await (Object.hasOwn(VIEWS, name) ? VIEWS[name] : unknown)(parameters, registry);
  } catch (error) {
    parts = [heading("That did not work"), box("retry", failure(explanation(error)), button("Try again", draw))];
  }
  if (turn !== latest) return;
  show(parts);
  // The keyboard goes on from the same field, or else from the top of the new view.
  const same = [...main.querySelectorAll("[name]")].find((node) => node.name === focused.name);
  if (wasInside) (same ?? main).focus({ preventScroll: true });
}

signOut.onclick = () => signIn(null);
document.querySelector("#refresh").onclick = draw;
document.querySelector("#skip").onclick = () => main.focus();
addEventListener("keyrefused", (event) => signIn(KEY_PROBLEMS[event.detail]));
addEventListener("refresh", draw);
addEventListener("hashchange", () => {
  document.querySelector("dialog")?.close();
  draw();
});
draw();
