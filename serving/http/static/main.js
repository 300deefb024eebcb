// Draws the view that the address names, or asks for a key.

import { get, key } from "./api.js";
import { button, card, failure, note, prompt } from "./parts.js";
import * as views from "./views.js";

const KEY_PROBLEMS = { missing_key: null, bad_key: "This key is unknown or revoked.", forbidden: "This is an app key." };
const main = document.querySelector("main"), signOut = document.querySelector("#sign-out");
let latest = 0;

function signIn(problem) {
  const submit = (value) => {
    key.set(value.trim());
    draw();
  };
  const form = prompt("Admin key", "Open", submit, { type: "password", autocomplete: "off" });
  return [problem && failure(problem), card("The console needs an admin key", form, note("Make one with: tutortrace keys create --role admin"))];
}

async function draw(complaint = null) {
  const [given, query] = location.hash.slice(1).split("?"), turn = ++latest;
  const name = given in views ? given : "models";
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash === `#${name === "report" ? "models" : name}` ? "page" : null;
  }
  main.ariaBusy = true;
  let parts;
  try {
    await get("models"); // so that every view asks for an admin key
    parts = [complaint, ...(await views[name](new URLSearchParams(query).get("id"), act))];
  } catch (error) {
    const keyless = error.code in KEY_PROBLEMS;
    if (keyless) key.forget();
    parts = keyless ? signIn(KEY_PROBLEMS[error.code]) : [card("That did not work", failure(error.message), note(button("Try again", () => draw())))];
  }
  if (turn !== latest) return;
  main.replaceChildren(...parts.filter(Boolean));
  main.ariaBusy = null;
  signOut.hidden = !key.get();
}

const act = (change) => change().then(() => draw(), (error) => draw(failure(error.message)));

signOut.onclick = () => {
  key.forget();
  draw();
};
addEventListener("hashchange", () => draw());
draw();
