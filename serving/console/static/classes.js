// The classes: a picker for other views, and the view in which an admin makes and deletes them.

import { change, pages, remove } from "./api.js";
import { confirmChange } from "./dialog.js";
import { count, naturalOrder, plural } from "./format.js";
import { pagedTable } from "./loading.js";
import {
  box,
  button,
  card,
  command,
  field,
  h,
  heading,
  labelled,
  link,
  note,
  select,
  small,
} from "./parts.js";

const MAX_CLASSES = 5000;
export const className = (row) => (row.name ? `${row.name} (${row.class_id})` : row.class_id);

export async function loadClasses() {
  const { rows } = await pages("classes", "classes", {})(MAX_CLASSES);
  return rows.sort((a, b) => naturalOrder(className(a), className(b)));
}

// With `none`, that text is the first choice. There is no picker without a choice to make.
export function classPicker(rows, chosen, choose, none) {
  const options = [
    ...(none ? [["", none]] : []),
    ...rows.map((row) => [row.class_id, className(row)]),
  ];
  return options.length > 1 && select("Class", options, chosen, choose);
}

const lines = (text) =>
  text
    .split(/\r?\n/)
    .map((line) => line.trim())
    .filter(Boolean);

function edit(row) {
  const id = field("Id", "class_id", row?.class_id, { required: true, readOnly: Boolean(row) });
  const name = field("Name", "name", row?.name);
  const [adding, removing] = [0, 1].map(() => h("textarea", { rows: 3 }));
  const explain = () => [
    labelled("Id", id),
    labelled("Name", name),
    labelled("Student ids to add, one a line", adding),
    row && labelled("Student ids to remove", removing),
  ];
  async function run() {
    const named = row || name.value.trim() ? { name: name.value.trim() || null } : {};
    await change("classes", {
      classes: [
        {
          class_id: id.value,
          new: !row,
          ...named,
          add: lines(adding.value),
          remove: lines(removing.value),
        },
      ],
    });
    return `Stored the class ${id.value}.`;
  }
  confirmChange({
    title: row ? `Change ${className(row)}` : "New class",
    action: "Save",
    explain,
    run,
  });
}

function confirmDelete(row) {
  const { class_id } = row;
  const erase = h("input", { type: "checkbox" });
  async function explain() {
    const { erased } = await remove("classes", { class_id, erase: true, dry_run: true });
    return [
      h("p", {}, "Its keys will no longer reach its students. Their answers stay."),
      h(
        "label",
        { className: "tick" },
        erase,
        `Also erase its ${plural(erased, "student")} for good, whatever other classes they are in`,
      ),
    ];
  }
  async function run() {
    const { erased } = await remove("classes", { class_id, erase: erase.checked });
    return `Deleted ${class_id}, and erased ${plural(erased, "student")}.`;
  }
  confirmChange({
    title: `Delete ${className(row)}?`,
    action: "Delete",
    explain,
    run,
    danger: true,
  });
}

export async function classes() {
  const cells = (rows) =>
    rows.map((row) => [
      box(
        "label",
        link("class", { class_id: row.class_id }, row.name ?? row.class_id),
        row.name && small(row.class_id),
      ),
      link("students", { class_id: row.class_id }, count(row.students)),
      box(
        "actions",
        link("quality", { class_id: row.class_id }, "Quality"),
        button("Change", () => edit(row)),
        button("Delete", () => confirmDelete(row)),
      ),
    ]);
  return [
    heading(
      "Classes",
      "A student may be in several, so a school is a class too.",
      button("New class", () => edit(null), "primary"),
    ),
    card(
      null,
      await pagedTable(
        ["Class", "Students", "Actions"],
        pages("classes", "classes", {}),
        cells,
        "There is no class yet.",
      ),
    ),
    note(
      link("upload", { kind: "roster" }, "Upload a class list"),
      " to add many students, with their names. Give a teacher a key with ",
      command("tutortrace keys create --role teacher --class ID"),
    ),
  ];
}
