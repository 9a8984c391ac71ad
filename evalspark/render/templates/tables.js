// Every table can be copied into a spreadsheet, or downloaded as CSV, as plain numbers.
const { currency: CURRENCY = "", amounts: statedAmounts = "{}" } = document.querySelector("main").dataset;
const PLAIN_NUMBER = /^([-+]?)(\d+(?:\.\d+)?)(?:e([-+]?\d+))?(%| pt)?$/;
const speaksOfProfit = (part) => /(?<!\p{L})(profit|earn)/iu.test(part.textContent);
const scriptData = (table) => JSON.parse(table.dataset.script ?? "{}");
// For a table that a script has worked out again, the amounts that it used.
const amountsUsed = new WeakMap();

// Without separators and currency, and with percentages as fractions. Null if it is no number.
function plainNumber(text) {
  if (text === "-") return "";
  const bare = text.replace("+/-", "").replace(CURRENCY, "").replaceAll(",", "").trim();
  const match = PLAIN_NUMBER.exec(bare);
  if (!match) return /^-?inf$/.test(bare) ? bare : null;
  const [, sign, digits, power = 0, percent] = match;
  return percent ? String(Number(`${sign}${digits}e${power - 2}`)) : bare.replace(/^\+/, "");
}

// Text that could be a formula gets an apostrophe.
const inertText = (text) => (/^\s*[=+\-@＝＋－＠]/.test(text) && !PLAIN_NUMBER.test(text) ? `'${text}` : text);

// A cell's value, and the ends of its interval if it has one.
function cellParts(cell) {
  const text = cell.dataset.whole ?? (cell.querySelector("[data-field]") ?? cell).textContent.trim();
  if (!cell.matches("td:not(.text)")) return { value: inertText(text) };
  const match = /^(.+) \((.+) to (.+)\)$/.exec(text) ?? /^()(.+) to (.+)$/.exec(text);
  const [value, low, high] = match?.slice(1).map((part) => part && plainNumber(part)) ?? [];
  if (match && ![value, low, high].includes(null)) return { value, low, high };
  return { value: plainNumber(text.split("\n")[0]) ?? inertText(text) };
}

// One column for the values, and two for their intervals. Each starts with its heading.
function splitColumn(cells) {
  const values = cells.map(({ value }) => value);
  if (!cells.some(({ low }) => low)) return [values];
  const heading = values[0].includes("95%") ? values[0].replace(/ interval$/, "") : `${values[0]}, 95%`;
  const ends = ["low", "high"].map((end) => [`${heading} ${end}`, ...cells.slice(1).map((cell) => cell[end] ?? "")]);
  return values.slice(1).some(Boolean) ? [values, ...ends] : ends;
}

// What the page says around a table, and a file would otherwise lose: a heading and a value each.
function tableContext(table, headings) {
  const { modelName = scriptData(table).model, sliceName } = table.closest("[data-model-name]")?.dataset ?? {};
  const noun = document.querySelector("main").dataset.noun ?? "Model";
  const context = [];
  const namesModels = [noun, "Candidate", modelName].some((heading) => headings.includes(heading));
  if (modelName !== undefined && !namesModels) context.push([noun, modelName]);
  if (sliceName && !headings.includes("Slice")) context.push(["Slice", sliceName]);
  const holdsProfit = speaksOfProfit(table.closest(".card")) && !table.closest("#about, .control");
  const amounts = holdsProfit ? Object.entries(amountsUsed.get(table) ?? JSON.parse(statedAmounts)) : [];
  if (amounts.length && CURRENCY) amounts.push(["currency", CURRENCY]);
  return [...context, ...amounts];
}

function exportedRows(table) {
  const shown = (row) => [...row.cells].filter((cell) => !cell.hidden);
  const rows = [...table.rows].map((row) => shown(row).flatMap((cell) => Array(cell.colSpan).fill(cellParts(cell))));
  const columns = rows[0].flatMap((_, index) => splitColumn(rows.map((row) => row[index])));
  const headingRows = table.querySelectorAll("tr:has(.axis)").length || 1;
  for (const [heading, value] of tableContext(table, columns.map((column) => column[0]))) {
    columns.push(rows.map((_, index) => (index < headingRows ? heading : inertText(String(value)))));
  }
  return rows.map((_, index) => columns.map((column) => column[index]));
}

function delimited(table, separator) {
  // Some spreadsheets split on semicolons, whatever the file's separator is.
  const quoted = (text) => (/[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  return exportedRows(table).map((row) => `${row.map(quoted).join(separator)}\r\n`).join("");
}

function downloadTable(table) {
  const title = table.closest(".card").querySelector("h3, summary").textContent;
  const scope = table.closest("article")?.querySelector(".scope")?.textContent ?? "";
  const words = `${title} ${scope}`.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? ["table"];
  // The byte order mark tells Excel that the file is UTF-8.
  const file = new Blob(["\ufeff", delimited(table, ",")], { type: "text/csv" });
  const href = URL.createObjectURL(file);
  element("a", { href, download: `${words.join("-").slice(0, 80)}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

function offerExports(within) {
  for (const table of all("table", within)) {
    const download = element("button", { type: "button", onclick: () => downloadTable(table) }, "Download CSV");
    const copy = copyButton("Copy", () => delimited(table, "\t"));
    table.parentElement.after(element("p", { className: "export" }, copy, download));
  }
  for (const cell of all("td[data-copied]", within)) {
    cell.dataset.whole ??= cell.textContent;
    cell.append(copyButton(`Copy ${cell.dataset.copied.toLowerCase()}`, () => cell.dataset.whole));
  }
}

offerExports(document);
