// The classes: a picker for other views, and the view in which an admin makes and deletes them.

import { remember } from "./address.js";
import { change, get, isTeacher, pages, refusal, remove } from "./api.js";
import { confirmChange } from "./dialog.js";
import { count, naturalOrder, plural } from "./format.js";
import { parseIds } from "./idlist.js";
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
const LAST_CLASS = "tutortrace-class";
export const className = (row) => (row.name ? `${row.name} (${row.class_id})` : row.class_id);

export async function loadClasses() {
  const { rows } = await pages("classes", "classes", {})(MAX_CLASSES);
  return rows.sort((a, b) => naturalOrder(className(a), className(b)));
}

// Returns the class that the address names. Where a view `needsOne` and none is named, it is the
// one that this tab showed last, or else the first.
export function currentClass(rows, class_id, needsOne) {
  const find = (id) => rows.find((each) => each.class_id === id);
  const row = class_id
    ? (find(class_id) ?? (rows.length >= MAX_CLASSES && { class_id }))
    : needsOne && (find(sessionStorage.getItem(LAST_CLASS)) ?? rows[0]);
  if (class_id && !row)
    throw refusal(
      `There is no class “${class_id}”${isTeacher() ? " among yours" : ""}. ` +
        "It may have been deleted.",
    );
  if (!row) return undefined;
  sessionStorage.setItem(LAST_CLASS, row.class_id);
  remember({ class_id: row.class_id });
  return row;
}

// With `none`, that text is the first choice. There is no picker without a choice to make.
export function classPicker(rows, chosen, choose, none) {
  const options = [
    ...(none ? [["", none]] : []),
    ...rows.map((row) => [row.class_id, className(row)]),
  ];
  return options.length > 1 && select("Class", options, chosen, choose);
}

function edit(row) {
  const id = field("Id", "class_id", row?.class_id, { required: true, readOnly: Boolean(row) });
  const name = field("Name", "name", row?.name);
  const [adding, removing] = [0, 1].map(() => h("textarea", { rows: 3 }));
  const explain = () => [
    labelled("Id", id),
    labelled("Name", name),
    labelled("Student ids to add, one a line or with commas between", adding),
    row && labelled("Student ids to remove", removing),
  ];
  const isListed = (class_id) => async (search) =>
    (await get("students", { search, class_id, limit: 1 })).students[0]?.student_id === search;
  async function run() {
    const class_id = row?.class_id ?? id.value.trim();
    const isVariant = ({ class_id: other }) =>
      other !== class_id && other.toLowerCase() === class_id.toLowerCase();
    const variant = !row && (await loadClasses()).find(isVariant);
    if (variant) throw refusal(`There is a class “${variant.class_id}” already.`);
    const named = row || name.value.trim() ? { name: name.value.trim() || null } : {};
    const update = {
      class_id,
      new: !row,
      strict: true,
      ...named,
      add: await parseIds(adding.value, isListed()),
      remove: await parseIds(removing.value, isListed(class_id)),
    };
    await change("classes", { classes: [update] });
    const added = update.add.length ? ` Added ${plural(update.add.length, "student")}.` : "";
    const gone = update.remove.length ? ` Removed ${plural(update.remove.length, "student")}.` : "";
    return `Saved the class ${class_id}.${added}${gone}`;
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
    return `Deleted ${class_id}${erased ? `, and erased ${plural(erased, "student")}` : ""}.`;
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
