// Downloads rows as CSV that a spreadsheet reads as plain values.

import { h } from "./parts.js";

// A spreadsheet runs a cell that starts with one of these signs, even in quotes or after blanks.
// Where it splits on semicolons or tabs, a cell can also start in the middle of ours.
const FORMULA = /(?<=^|[;\t\r\n])(?=[\s"\p{C}]*[=+\-@＝＋－＠])/gu;

function cell(value) {
  if (typeof value === "number") return String(value);
  return `"${(value ?? "").replace(FORMULA, "'").replaceAll('"', '""')}"`;
}

export function downloadCsv(name, rows) {
  const text = rows.map((row) => `${row.map(cell).join(",")}\r\n`).join("");
  // Excel needs the byte order mark to read UTF-8.
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
