// How far down the list the profit chart and the slider reach, as zoom.py works it out.
const ROUND_DEPTHS = Array.from({ length: 9 }, (_, i) => [1, 2, 5].map((size) => Number(`${size}e${i - 9}`))).flat();
const roundedUp = (depth) => ROUND_DEPTHS.find((each) => depth <= each && each <= 0.2) ?? 1;
const showsWholeList = () => address.get("zoom") === "off";

// `peaks` are the depths of the models' best cut-offs, if there are amounts.
function usefulDepth(curve, peaks) {
  const deepest = Math.max(0, ...peaks);
  return deepest ? roundedUp(Math.max(3 * deepest, curve.reach / 10)) : curve.reach;
}

// The points up to a depth, at which they end. Each has its depth first.
function upTo(reach, points) {
  const beyond = points.findIndex(([depth]) => depth > reach);
  if (beyond < 1) return beyond ? points : [];
  const [before, after] = points.slice(beyond - 1);
  const share = (reach - before[0]) / (after[0] - before[0]);
  return [...points.slice(0, beyond), before.map((value, i) => value + share * (after[i] - value))];
}

function offerZoom(view, useful) {
  for (const button of all(".zoom", view)) {
    button.hidden = useful === 1;
    button.textContent = showsWholeList() ? `Zoom to the top ${format.depth(useful)}` : "Show the whole list";
  }
}

on("click", ".zoom", () => address.set({ zoom: showsWholeList() ? null : "off" }));
