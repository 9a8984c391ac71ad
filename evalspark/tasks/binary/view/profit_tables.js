// What a reader's amounts do to the rest of the page. A table whose rows are cut-offs follows them.
// Anything else that holds a profit needs the rows again, so it names the amounts that it uses.
const FOLLOWERS = ".amounts, .profit figure, .control, [data-topic=cut-off], #about .card";

// The amounts that are in force, such as "gain from each respondent $4, fixed cost $20".
function amountsInWords(form, amounts) {
  const words = all("label", form).flatMap((label) => {
    const [title, input] = [label.firstChild.textContent.trim().split(/[,:]/)[0].toLowerCase(), label.control];
    if (!input) return `${title} from ${label.lastElementChild.textContent}`;
    const value = amounts[input.name];
    if (value === null || (!value && !["capacity", "budget"].includes(input.name))) return [];
    return `${title} ${["capacity", "rate", "roi"].includes(input.name) ? format.count(value) : format.money(value)}`;
  });
  return words.join(", ") || "all zero";
}

function addNotice(part, text, className) {
  const notice = element(part.matches("li") ? "small" : "p", { className: `amounts-used ${className}` }, text);
  const title = part.querySelector("h3, summary");
  if (title) title.after(notice);
  else part.append(notice);
}

// The cut-off of a table's row. Its profit for the report's amounts tells what columns add to that.
function pointOfRow(curve, stated, [tp, fp, profit]) {
  const point = { ...curve.rates(tp, fp), columnProfit: 0 };
  if (curve.columnProfit) point.columnProfit = profit - stated.at(point);
  return { ...point, columnCost: curve.nearest(point.depth).columnCost };
}

// Gives the limit that some row is over, if any.
function followAmounts(table, curve, { stated, profit, best }) {
  const { points, best: bestTitle } = scriptData(table);
  const headings = [...table.rows[0].cells].map((cell) => cell.textContent);
  let [above, broken] = [0, undefined];
  for (const [index, row] of [...table.tBodies[0].rows].entries()) {
    if (points[index].includes(null)) continue;
    const isBest = row.cells[0].textContent === bestTitle;
    const point = isBest ? best.point : pointOfRow(curve, stated, points[index]);
    const [earned, limit] = [profit.at(point), profit.brokenLimit(point)];
    const texts = { Profit: format.money(earned) };
    if (headings.includes("Cum. profit")) {
      const step = earned - (index ? above : profit.at(curve.stops[0]));
      Object.assign(texts, { "Cum. profit": texts.Profit, Profit: format.money(step) });
    }
    if (bestTitle) texts.Note = limit ? `over ${limit}` : "";
    if (isBest) {
      const acted = curve.terms.acted[0].toUpperCase() + curve.terms.acted.slice(1);
      const shares = { [acted]: point.depth, Precision: point.precision, Recall: point.recall, Accuracy: point.accuracy };
      for (const [heading, share] of Object.entries(shares)) texts[heading] = format.percent(share);
      texts.Rule = point.rule;
    }
    for (const [heading, text] of Object.entries(texts)) row.cells[headings.indexOf(heading)]?.replaceChildren(text);
    [above, broken] = [earned, broken ?? limit];
  }
  // The intervals hold for the report's own amounts only.
  for (const row of table.rows) {
    for (const cell of row.cells) cell.hidden = /profit, 95%/i.test(headings[cell.cellIndex]);
  }
  return broken;
}

// `typed` is what showAmounts has worked out, and false if the amounts are the report's own.
function showProfitTables(view, form, typed) {
  for (const notice of all(".amounts-used")) notice.remove();
  const following = all("table[data-script]", view).filter((table) => scriptData(table).points);
  for (const table of following) amountsUsed.delete(restored(table));
  if (!typed || form.matches(".live")) return;

  const [stated, ofReport] = [defaultAmounts(form), JSON.parse(statedAmounts)];
  for (const table of following) {
    const broken = followAmounts(table, curveOf(view), { ...typed, stated: new Profit(stated) });
    const text = `At your amounts: ${amountsInWords(form, typed.amounts)}.`;
    addNotice(table.closest(".card"), broken ? `${text} Some rows are over the ${broken}.` : text, "typed");
    amountsUsed.set(table, Object.fromEntries(Object.entries({ ...ofReport, ...typed.amounts }).filter(([, value]) => value !== null)));
  }
  const text = `Profits here are at the report's own amounts, not yours: ${amountsInWords(form, stated)}.`;
  for (const part of all(".card, .findings li, .answers li")) {
    const isFollowing = part.matches(FOLLOWERS) || part.querySelector(".amounts-used");
    if (!isFollowing && !part.closest("article[hidden]") && speaksOfProfit(part)) addNotice(part, text, "stated");
  }
}
