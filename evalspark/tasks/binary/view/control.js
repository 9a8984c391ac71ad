// The cut-off control. The address holds the reader's threshold, depth or count. With none of
// them, the control follows the answer.
const KINDS = ["threshold", "depth", "count"];
const SHOWN_AS = {
  count: ["tp", "fp", "fn", "tn", "selected"],
  percent: ["depth", "precision", "recall", "accuracy"],
  times: ["lift"],
  money: ["profit"],
};
let cutOff;

const typedKind = () => KINDS.find((kind) => address.number(kind) !== null);

function choose(kind, value) {
  address.set(Object.fromEntries(KINDS.map((each) => [each, each === kind ? value : null])));
}

function chooseStop(curve, { stop, depth, threshold }) {
  const hasNumber = stop > 0 && stop < curve.last && Number.isFinite(Number(threshold));
  if (hasNumber) choose("threshold", threshold);
  else choose("depth", depth);
}

function presetPoint(curve, kind, value) {
  return curve.at(kind, Number(value.replace("inf", "Infinity")));
}

function placeMarker(marker, point) {
  const [fields, ...ranges] = JSON.parse(marker.dataset.follows);
  const [x, y] = ranges.map(([low, high], i) => (100 * (point[fields[i]] - low)) / (high - low));
  const inside = [x, y].every((share) => share >= -0.5 && share <= 100.5);
  marker.style.visibility = inside ? "" : "hidden";
  if (inside) {
    marker.setAttribute("cx", `${x}%`);
    marker.setAttribute("cy", `${100 - y}%`);
  }
}

// It reaches as far as matters, and to the cut-off. It does not shrink under the reader's hand.
function showSlider(control, point, useful) {
  const slider = control.querySelector("[type=range]");
  const least = slider === document.activeElement ? Number(slider.max) : useful;
  const reach = showsWholeList() ? 1 : Math.max(least, point.depth > least ? roundedUp(point.depth) : 0);
  Object.assign(slider, { max: reach, value: point.depth });
  slider.setAttribute("aria-valuetext", `${point.rule}, ${format.percent(point.depth)}`);
  control.querySelector(".reached").textContent = reach < 1 ? `The top ${format.depth(reach)}` : "Everybody";
}

function showControl(view, { useful, profit, best }) {
  const [control, curve, kind] = [view.querySelector(".control"), curveOf(view), typedKind()];
  const point = kind ? curve.at(kind, address.number(kind)) : (best?.point ?? presetPoint(curve, ...curve.start));
  cutOff = { ...point, profit: profit?.at(point) };

  const limit = profit?.brokenLimit(point);
  const texts = { rule: point.rule, remark: point.remark, limit: limit ? `over ${limit}` : "" };
  for (const [name, fields] of Object.entries(SHOWN_AS)) {
    for (const field of fields) texts[field] = format[name](cutOff[field]);
  }
  for (const cell of all("[data-field]", control)) cell.textContent = texts[cell.dataset.field];
  for (const marker of all("[data-follows]", view)) placeMarker(marker, cutOff);
  for (const part of all(".earned, [data-kind=best]", control)) part.hidden = !profit;

  showSlider(control, point, useful);
  offerZoom(view, useful);
  const typed = {
    threshold: kind === "threshold" || point.stop < curve.last ? point.threshold : "",
    depth: Number((100 * point.depth).toPrecision(4)),
    count: Number(point.selected.toFixed(2)),
  };
  for (const input of all("[name]", control)) {
    const value = typed[input.name];
    if (input !== document.activeElement) input.value = Number.isFinite(Number(value)) ? value : "";
  }
  showMistakes(control, all("[name]", control));
  for (const preset of all("[data-kind]", control)) {
    const { kind: presetKind, value } = preset.dataset;
    const depth = presetKind === "best" ? best?.point.depth : presetPoint(curve, presetKind, value).depth;
    preset.setAttribute("aria-pressed", Math.abs(depth - point.depth) <= SLACK);
  }
}

on("view-shown", "article", (view) => {
  const form = document.querySelector(".amounts");
  if (curveOf(view)) showControl(view, showAmounts(view));
  else if (form) showProfitTables(view, form, readAmounts(form).changed); // the tables of slices remain
});
// The same threshold means something else to another model, so the depth is kept.
on("model-left", "article", (view) => {
  if (typedKind() === "threshold" && curveOf(view)) choose("depth", cutOff.depth);
});
on("input", ".control [type=range]", (slider) => {
  const curve = curveOf(shownView);
  chooseStop(curve, curve.nearest(slider.valueAsNumber, Number(slider.max)));
});
on("keydown", ".control [type=range]", (_, event) => {
  const way = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
  if (!way) return;
  event.preventDefault();
  const curve = curveOf(shownView);
  const beyond = curve.stops.filter(({ depth }) => way * (depth - cutOff.depth) > SLACK);
  if (beyond.length) chooseStop(curve, beyond.at(way > 0 ? 0 : -1));
});
on("input", ".control [name]", (input) => {
  const [{ name }, value] = [input, typedNumber(input.value)];
  showMistakes(input.closest(".control"), [input]);
  if (value !== null && input.validity.valid) choose(name, name === "depth" ? Number((value / 100).toPrecision(15)) : value);
});
// Once the reader leaves a field, it shows the cut-off that is in force.
on("focusout", ".control [name]", () => setTimeout(() => address.set({})));
on("click", ".control [data-kind]", ({ dataset: { kind, value } }) => {
  const curve = curveOf(shownView);
  if (value?.includes("inf")) chooseStop(curve, presetPoint(curve, kind, value));
  else choose(kind, value);
});

