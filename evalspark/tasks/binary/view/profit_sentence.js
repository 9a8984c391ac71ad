// The most profitable cut-off in words, as cutoffs.py says it for the report's own amounts.
function profitSentence(curve, profit, best, rivals) {
  const { act, acting, positives } = curve.terms;
  const { point, value, unlimited } = best;
  const limits = profit.limits.join(" and ");
  const within = limits && ` within the ${limits}`;
  const earned = format.money(value);

  const rest = [];
  const rival = rivals.reduce((a, b) => (b.best.value > a.best.value ? b : a), rivals[0]);
  if (rival) {
    const theirs = format.money(rival.best.value);
    const earns = theirs !== earned && rival.best.value > value ? "earns more:" : "earns at best";
    rest.push(`${rival.curve.name} ${earns} ${theirs}.`);
  }
  if (limits && curve.sliced) rest.push(`This slice is given the whole ${limits}.`);
  if (point.stop === 0) {
    const detail = [`It is best to ${act} nobody, for a profit of ${earned}.`, ...rest].join(" ");
    return { lead: `No cut-off pays${within}.`, detail, alarming: true };
  }

  const isEverybody = point.stop === curve.last;
  let beside = isEverybody ? "" : `, against ${format.money(best.values[curve.last])} for ${acting} everybody`;
  if (limits && format.money(unlimited) !== earned) beside = `; with no limit it could be ${format.money(unlimited)}`;
  const recall = curve.positives ? `finds ${format.percent(point.recall)} of the ${positives} and ` : "";
  const those = `those ${format.percent(point.depth)} (${format.count(point.selected)})`;
  const detail = [
    `${acting[0].toUpperCase()}${acting.slice(1)} ${those} ${recall}gives a profit of ${earned}${beside}.`,
    ...rest,
    "The cut-off was chosen on these same rows, so expect less on new ones.",
  ].join(" ");
  if (!isEverybody && !curve.beatsChance) {
    return { lead: `On these rows ${point.rule} earns most${within}, but the ranking may be chance.`, detail, alarming: true };
  }
  const lead = isEverybody
    ? `It is most profitable to ${act} everybody.`
    : `The most profitable cut-off${within} is ${point.rule}.`;
  return { lead, detail, alarming: false };
}

// What the page cannot know about the cut-offs between its stops.
function boundSentence(curve, { bound }) {
  if (bound === 0) return "";
  const ceiling = bound < 100 ? Math.ceil(bound * 100 - 1e-9) / 100 : Math.ceil(bound);
  const more = bound === null ? "more" : `up to ${format.money(ceiling)} more`;
  return `This page holds ${format.count(curve.last + 1)} cut-offs, and one between them could earn ${more}. Evaluate with these amounts to be sure.`;
}

