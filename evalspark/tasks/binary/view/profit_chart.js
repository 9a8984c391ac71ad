// Redraws the profit chart of targeting.py, in the markup of charts.html.
const DASHES = { solid: "none", dashed: "6 4", dotted: "2 3", dashdot: "8 3 2 3" };
const [INK, GREY] = ["#1c2733", "#78838f"];

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function profitAxis(values) {
  const [least, most] = [values.reduce((a, b) => Math.min(a, b), 0), values.reduce((a, b) => Math.max(a, b), 0)];
  const margin = (most - least) * 0.06 || 1;
  const [low, high] = [least && least - margin, most + margin];
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = [1, 2, 2.5, 5, 10].map((size) => size * power).find((size) => (high - low) / size <= 6.001);
  const first = Math.ceil(low / step);
  const ticks = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step + 0);
  return { low, high, ticks };
}

// The depth at which a limit is used up, if it ever is.
function depthOfLimit(curve, profit, limit) {
  const after = curve.stops.find((point) => profit.used(limit, point) > profit[limit]);
  if (!after) return undefined;
  const before = curve.stops[after.stop - 1];
  const from = Math.max(profit.used(limit, before), limit === "budget" ? profit.fixed : 0);
  const share = profit[limit] > from ? (profit[limit] - from) / (profit.used(limit, after) - from) : 0;
  return before.depth + share * (after.depth - before.depth);
}

// With a column of costs, each model spends the budget at its own depth.
function limitLines(models, profit, { low, high }, reach) {
  return profit.limits.flatMap((limit) => {
    const isBudget = limit === "budget";
    const label = isBudget ? `Budget (${format.money(profit.budget)})` : `Capacity (${format.count(profit.capacity)})`;
    const each = isBudget && models[0].curve.columnCost && models.length > 1;
    return (each ? models : models.slice(0, 1)).flatMap(({ curve }) => {
      const depth = depthOfLimit(curve, profit, limit);
      const style = { colour: each ? curve.colour : INK, dash: isBudget ? "dotted" : "dashed", width: 1.2 };
      const points = [[depth, low], [depth, high]];
      return depth === undefined || depth > reach ? [] : [{ ...style, points, label: each ? `${label} for ${curve.name}` : label }];
    });
  });
}

// `models` have a curve and its best stop. The first is the one in focus.
// The intervals are those of the report's own amounts, so they are drawn only for those.
function drawProfit(figure, models, profit, isStated, reach) {
  const banded = (isStated ? models.slice(0, models.length > 2 ? 1 : 2) : []).map(({ curve }) => curve).filter(({ band }) => band.length);
  const curves = models.map(({ curve, best }) => upTo(reach, curve.stops.map(({ depth, stop }) => [depth, best.values[stop]])));
  const axis = profitAxis([...curves, ...banded.map(({ band }) => upTo(reach, band))].flat().flatMap((point) => point.slice(1)));
  const down = (value) => (axis.high - value) / (axis.high - axis.low);
  const path = (points) => `M${points.map(([x, y]) => `${((1000 * x) / reach).toFixed(1)} ${(1000 * down(y)).toFixed(1)}`).join("L")}`;
  const stroke = ({ colour, dash, width }) => ({ fill: "none", stroke: colour, "stroke-width": width, "stroke-dasharray": DASHES[dash] });
  const lines = [
    ...models.map(({ curve, best }, index) => ({
      points: curves[index],
      label: `${curve.name} (best ${format.money(best.value)} at ${format.percent(best.point.depth)})`,
      colour: curve.colour,
      dash: curve.dash,
      width: 2,
    })),
    ...limitLines(models, profit, axis, reach),
    { points: [[0, 0], [reach, 0]], colour: GREY, dash: "solid", width: 1.2 },
  ];

  const steps = reach.toExponential().startsWith("2") ? 4 : 5;
  const shares = Array.from({ length: steps + 1 }, (_, step) => step / steps);
  for (const tick of all(".plot text", figure)) tick.remove();
  const ticks = shares.map((share) => shape("text", { x: `${100 * share}%`, y: "100%", dy: 18 }, format.depth(share * reach)));
  figure.querySelector(".plot > svg").append(...ticks);
  if (!figure.querySelector(".zoom")) figure.append(element("button", { type: "button", className: "zoom" }));

  const across = shares.map((share) => `M${1000 * share} 0v1000`);
  const rules = [...across, ...axis.ticks.map((tick) => path([[0, tick], [reach, tick]]))].join("");
  const drawn = lines.map((line) => shape("path", { ...stroke(line), d: path(line.points) }));
  const shade = ({ colour }) => ({ fill: colour, "fill-opacity": 0.16 });
  const around = (band) => [...band.map(([x, low]) => [x, low]), ...band.map(([x, , high]) => [x, high]).reverse()];
  const bands = banded.map((curve) => shape("path", { class: "band", ...shade(curve), d: path(around(upTo(reach, curve.band))) }));
  figure.querySelector(".plot svg svg").replaceChildren(shape("path", { class: "rules", d: rules }), ...bands, ...drawn.reverse());

  const marker = figure.querySelector(".plot .follower");
  const peaks = models.map(({ best }) => shape("circle", { cx: `${(100 * best.point.depth) / reach}%`, cy: `${100 * down(best.value)}%`, r: 4.4 }));
  figure.querySelector(".plot g")?.remove();
  marker.before(shape("g", { fill: INK, stroke: "#fff" }, ...peaks));
  marker.dataset.follows = JSON.stringify([["depth", "profit"], [0, reach], [axis.low, axis.high]]);

  const labels = axis.ticks.map((tick) => element("span", { style: `top:${100 * down(tick)}%` }, format.tick(tick)));
  figure.querySelector(".y-ticks").replaceChildren(...labels);
  figure.querySelector(".plot").style = `--margin:${Math.max(...labels.map((label) => label.textContent.length))}ch`;

  const entry = (symbol, label) => element("li", {}, shape("svg", { "aria-hidden": true }, symbol), label);
  figure.querySelector(".legend").replaceChildren(
    ...lines.filter((line) => line.label).map((line) => entry(shape("path", { ...stroke(line), d: "M0 6h20" }), line.label)),
    ...banded.slice(0, 1).map((curve) => entry(shape("path", { ...shade(curve), d: "M4 0h12v12H4z" }), "95% interval")),
    entry(shape("circle", { cx: 10, cy: 6, r: 4.5, fill: INK }), "Most profitable cut-off"),
    figure.querySelector(".legend .live"),
  );
}

