// A chart over time shows the values of the period under the pointer, the finger or the arrow keys.
(() => {
  const CHART = ".plot[data-readings]";
  const HEADING = 56; // pixels above the plot, where the values hide no point
  const parsed = new WeakMap();
  const [guide, readout] = [element("div", { className: "guide" }), element("div", { className: "readout" })];
  readout.setAttribute("role", "status");
  let shownPlace = null;

  function readingsOf(chart) {
    if (!parsed.has(chart)) parsed.set(chart, JSON.parse(chart.dataset.readings));
    return parsed.get(chart);
  }

  function hide() {
    guide.remove();
    readout.remove();
    shownPlace = null;
  }

  function show(chart, place) {
    if (readout.parentElement === chart && place === shownPlace) return;
    const { x, periods, lines } = readingsOf(chart);
    const rows = lines.map(([label, colour, values]) => {
      const key = element("i");
      key.style.background = colour;
      return element("p", {}, key, label ? `${label}: ` : "", values[place]);
    });
    readout.replaceChildren(element("b", {}, periods[place]), ...rows);
    chart.append(guide, readout);
    shownPlace = place;

    const [frame, area] = [chart, chart.querySelector("svg")].map((part) => part.getBoundingClientRect());
    const at = area.left - frame.left + (area.width * x[place]) / 100;
    Object.assign(guide.style, { left: `${at}px`, height: `${area.height}px` });
    const beside = x[place] < 50 ? at + 10 : at - 10 - readout.offsetWidth;
    readout.style.left = `${Math.max(0, Math.min(beside, frame.width - readout.offsetWidth))}px`;
    readout.style.top = `${-Math.min(readout.offsetHeight, HEADING)}px`;
  }

  function followPointer(event) {
    const chart = event.target.closest?.(CHART);
    if (!chart) return hide();
    const area = chart.querySelector("svg").getBoundingClientRect();
    const distances = readingsOf(chart).x.map((x) => Math.abs(area.left + (area.width * x) / 100 - event.clientX));
    show(chart, distances.indexOf(Math.min(...distances)));
  }

  document.addEventListener("pointerdown", followPointer);
  document.addEventListener("pointermove", followPointer);
  on("focusout", CHART, (chart) => readout.parentElement === chart && hide());
  on("keydown", CHART, (chart, event) => {
    if (event.key === "Escape") return hide();
    const last = readingsOf(chart).x.length - 1;
    const from = readout.parentElement === chart ? shownPlace : last + 1;
    const place = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: last }[event.key];
    if (place === undefined) return;
    event.preventDefault();
    show(chart, Math.max(0, Math.min(place, last)));
  });
})();
