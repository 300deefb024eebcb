// Draws the view that the address names, or asks for a key.

import { current } from "./address.js";
import {
  KEY_PROBLEMS,
  caller,
  cancelReads,
  errorMessage,
  get,
  isTeacher,
  key,
  needsNoKey,
  fallbackOn,
} from "./api.js";
import { bank } from "./bank.js";
import { forgetCatalogue } from "./catalogue.js";
import { classView } from "./class.js";
import { classes, loadClasses } from "./classes.js";
import { forecast } from "./forecast.js";
import { health } from "./health.js";
import { item } from "./item.js";
import { items } from "./items.js";
import { models, report } from "./models.js";
import { overview } from "./overview.js";
import {
  box,
  button,
  card,
  command,
  empty,
  failure,
  field,
  fill,
  form,
  heading,
  link,
  loading,
  note,
} from "./parts.js";
import { restorePlace } from "./place.js";
import { quality } from "./quality.js";
import { skills } from "./skills.js";
import { student } from "./student.js";
import { students } from "./students.js";
import { tagging } from "./tagging.js";
import { upload } from "./upload.js";

// A view is given the address's parameters, and returns its nodes. A role's first view is its front
// page.
const TEACHERS_VIEWS = {
  class: classView,
  forecast,
  upload,
  tagging,
  students,
  student,
  skills,
  items,
  item,
  bank,
  health,
};
const ADMINS_VIEWS = { overview, ...TEACHERS_VIEWS, classes, models, report, quality };
const TABS = { student: "students", item: "items", report: "models" };
const main = document.querySelector("main");
const signOut = document.querySelector("#sign-out");
let latestDrawId = 0;

const unknownView = () => heading("There is no such view", link("", {}, "Go to the front page"));

const withoutClass = () => [
  heading("Your class has been deleted"),
  card(null, empty("This key no longer reaches any student. Ask your admin for a new key.")),
];

function show(...nodes) {
  fill(main, nodes);
  document.title = `${main.querySelector("h1")?.textContent ?? "Console"} · TutorTrace`;
  signOut.hidden = !key.get();
}

function signIn(problem) {
  latestDrawId++;
  cancelReads();
  key.forget();
  document.querySelector("dialog")?.remove();
  showTabs({});
  const input = field("Key", "key", "", { type: "password", required: true });
  const submit = (values) => {
    key.set(values.key.trim());
    draw();
  };
  const help = note(
    "Whoever runs this service makes one with ",
    command("tutortrace keys create --role teacher --class ID"),
    ", or with ",
    command("--role admin"),
  );
  show(
    heading("The console needs a teacher's or an admin's key"),
    problem && failure(problem),
    card(null, form("Open", submit, input), help),
  );
  input.focus();
}

function showTabs(views, name) {
  for (const tab of document.querySelectorAll("nav a")) {
    tab.hidden = !Object.hasOwn(views, tab.hash.slice(1));
    tab.ariaCurrent = tab.hash === `#${TABS[name] ?? name}` ? "page" : null;
  }
}

async function draw() {
  const { view, parameters } = current();
  const drawId = ++latestDrawId;
  const focused = document.activeElement;
  const wasInside = main.contains(focused);
  // The demo's link carries a key. Elsewhere, such a link could have a teacher upload into
  // another's class.
  if (view === "key" && location.hostname === "127.0.0.1") {
    key.set(parameters.value ?? "");
    return location.replace("#");
  }
  cancelReads();
  forgetCatalogue();
  restorePlace(loading());
  let nodes;
  try {
    const { role } = await get("me").catch(fallbackOn(["forbidden"], {}));
    if (drawId !== latestDrawId) return;
    if (!["teacher", "admin"].includes(role)) return signIn("This is an app key or an ingest key.");
    caller.role = role;
    const views = isTeacher() ? TEACHERS_VIEWS : ADMINS_VIEWS;
    const name = view || Object.keys(views)[0];
    const hasClass = !isTeacher() || (await loadClasses()).length > 0;
    if (drawId !== latestDrawId) return;
    showTabs(hasClass ? views : {}, name);
    const chosen = Object.hasOwn(views, name) ? views[name] : unknownView;
    nodes = hasClass ? await chosen(parameters) : withoutClass();
  } catch (error) {
    nodes = [
      heading("That did not work"),
      box("retry", failure(errorMessage(error)), button("Try again", draw)),
    ];
  }
  if (drawId !== latestDrawId) return;
  show(nodes);
  // The keyboard goes on from the same field, or else from the top of the new view.
  const same = [...main.querySelectorAll("[name]")].find((node) => node.name === focused.name);
  if (wasInside) (same ?? main).focus({ preventScroll: true });
}

signOut.onclick = () => {
  key.forget();
  draw();
};
document.querySelector("#refresh").onclick = draw;
document.querySelector("#skip").onclick = () => main.focus();
addEventListener("keyrefused", async (event) => {
  signIn(KEY_PROBLEMS[event.detail]);
  if (event.detail === "bad_key" && (await needsNoKey())) draw();
});
addEventListener("refresh", draw);
addEventListener("hashchange", () => {
  document.querySelector("dialog")?.close();
  draw();
});
draw();
