// A model's stops on one slice, as panels.py gives them, and the cut-off that a reader asks for.
// Stop 0 selects nobody, and the last one everybody.
const SLACK = 1e-12;
const curves = new WeakMap();

function curveOf(view) {
  const data = view.querySelector(".control script");
  if (data && !curves.has(view)) curves.set(view, new Curve(JSON.parse(data.textContent)));
  return curves.get(view);
}

class Curve {
  constructor(data) {
    Object.assign(this, data);
    this.last = this.tp.length - 1;
    this.positives = this.tp[this.last];
    this.negatives = this.fp[this.last];
    this.total = this.positives + this.negatives;
    this.stops = this.tp.map((tp, stop) => ({
      ...this.rates(tp, this.fp[stop]),
      stop,
      threshold: stop ? this.printed[stop] || this.scores[stop].replace("Infinity", "inf") : "",
      columnProfit: this.columnProfit?.[stop] ?? 0,
      columnCost: this.columnCost?.[stop] ?? 0,
      remark: "",
    }));
    for (const point of this.stops) point.rule = this.rule(point.stop, point.threshold);
  }

  rates(tp, fp) {
    const [selected, fn, tn] = [tp + fp, this.positives - tp, this.negatives - fp];
    const [depth, precision, recall] = [selected / this.total, tp / selected, tp / this.positives];
    const [fpr, accuracy] = [fp / this.negatives, (tp + tn) / this.total];
    return { tp, fp, fn, tn, selected, depth, precision, recall, fpr, accuracy, lift: recall / depth };
  }

  rule(stop, threshold) {
    if (stop === 0) return "nobody";
    return stop === this.last ? "everybody" : `score ${this.lower ? "<=" : ">="} ${threshold}`;
  }

  // Whether the report may have scores between this stop and the next.
  skips(stop) {
    return this.skipped[stop] === "1";
  }

  nearest(depth, deepest = 1) {
    const distance = (point) => (point.depth > deepest + SLACK ? Infinity : Math.abs(point.depth - depth));
    return this.stops.reduce((best, point) => (distance(point) < distance(best) ? point : best));
  }

  at(kind, value) {
    if (kind === "threshold") return this.atThreshold(value);
    const depth = kind === "count" ? value / this.total : value;
    const size = kind === "count" ? format.count(value) : format.percent(depth);
    return this.atDepth(Math.min(Math.max(depth, 0), 1), `the top ${size}`);
  }

  atThreshold(threshold) {
    const sign = this.lower ? -1 : 1;
    const limit = sign * (this.float32 ? Math.fround(threshold) : threshold);
    const point = this.stops.findLast(({ stop }) => !stop || sign * Number(this.scores[stop]) >= limit);
    const { stop } = point;
    const isExact =
      !this.skips(stop) ||
      (stop && sign * threshold >= sign * Number(point.threshold)) ||
      this.exactThresholds.some(([known, count]) => known === threshold && count === point.selected);
    if (isExact) return { ...point, threshold, rule: this.rule(stop, threshold) };
    const remark =
      `This page does not hold every cut-off, and shows the nearest stricter one. ${this.around(stop)} ` +
      `For exact figures, evaluate with at="threshold=${threshold}".`;
    return { ...point, threshold, remark };
  }

  atDepth(depth, rule) {
    const nearest = this.nearest(depth);
    if (Math.abs(nearest.depth - depth) <= SLACK) return nearest;
    const before = this.stops.findLast((point) => point.depth < depth);
    const after = this.stops[before.stop + 1];
    const share = (depth - before.depth) / (after.depth - before.depth);
    const partway = (field) => before[field] + share * (after[field] - before[field]);
    const exact = this.exactDepths.find(([known]) => Math.abs(known - depth) <= SLACK);
    const tp = exact ? exact[1] : partway("tp");

    let remark = "No threshold selects exactly that many. The rows on the edge are shared pro rata, so counts can be fractions.";
    if (this.skips(before.stop)) {
      const estimated = exact ? this.columnProfit && "The profit is" : "The figures are";
      remark = "This page holds no threshold that selects exactly that many.";
      if (estimated) remark += ` ${estimated} interpolated; for exact ones, evaluate with at=.`;
    }
    // The threshold that takes in the row on the edge, unless it takes in many more.
    const isClose = after.stop < this.last && after.selected - depth * this.total <= Math.max(1, 0.03 * after.selected);
    return {
      ...this.rates(tp, depth * this.total - tp),
      rule,
      stop: before.stop,
      threshold: isClose ? after.threshold : "",
      columnProfit: partway("columnProfit"),
      columnCost: partway("columnCost"),
      remark: `${remark} ${this.around(before.stop)}`,
    };
  }

  around(stop) {
    const [before, after] = this.stops.slice(stop, stop + 2).map((point) => `${point.rule} (${format.count(point.selected)})`);
    return `The nearest are ${before} and ${after}.`;
  }
}

