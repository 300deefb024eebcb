// Asks before a change, and stays open until the service has answered.

import { refresh } from "./address.js";
import { errorMessage } from "./api.js";
import { panel } from "./loading.js";
import { box, button, failure, fill, h, loading, submitOnEnter, toast } from "./parts.js";

const TYPED_FIELDS = "input:not([type], [readonly]), textarea";

// `explain` gives the dialog's text, and the action waits for it, so that no warning is skipped.
// `run` makes the change, and gives the words that report it.
export function confirmChange({ title, action, explain, run, danger = false }) {
  if (document.querySelector("dialog")) return;
  let working = false;
  let sent = false;
  const progress = box("");
  const cancel = button("Cancel", () => dialog.close());
  const confirm = h(
    "button",
    {
      className: danger ? "primary danger" : "primary",
      disabled: true,
      // The second half of a double click on the button that opened the dialog may land here.
      onclick: (event) => {
        if (event.detail > 1) event.preventDefault();
      },
    },
    action,
  );
  const text = panel(async () => {
    const content = await explain();
    confirm.disabled = false;
    setTimeout(() => text.querySelector(TYPED_FIELDS)?.focus()); // once the panel shows them
    return content;
  });
  const dialog = h(
    "dialog",
    { ariaLabel: title },
    h(
      "form",
      { onsubmit: submit, onkeydown: submitOnEnter },
      h("h2", {}, title),
      text,
      progress,
      box("actions", cancel, confirm),
    ),
  );

  async function submit(event) {
    event.preventDefault();
    working = sent = confirm.disabled = cancel.disabled = true;
    fill(progress, loading("Working…"));
    try {
      toast(await run());
      dialog.close();
    } catch (error) {
      const refused = error.status < 500;
      const outcome = refused
        ? "Nothing was changed."
        : "The change may still have been made. Close this to see.";
      fill(progress, failure(`${errorMessage(error)} ${outcome}`));
      Object.assign(cancel, { disabled: false, textContent: "Close" });
      // What was entered can be corrected and sent again. With no fields, the page is out of date.
      if (text.querySelector("input, textarea, select")) confirm.disabled = false;
      else confirm.remove();
      if (!text.contains(document.activeElement))
        (text.querySelector(TYPED_FIELDS) ?? cancel).focus();
    }
    working = false;
  }

  dialog.oncancel = (event) => {
    const hasList = [...text.querySelectorAll("textarea")].some((list) => list.value.trim());
    if (working || hasList) event.preventDefault();
  };
  dialog.onclose = () => {
    // A browser lets a second Escape close any dialog, and so does going back.
    if (working) return dialog.showModal();
    dialog.remove();
    if (sent) refresh();
  };
  cancel.autofocus = true;
  document.body.append(dialog);
  dialog.showModal();
}
