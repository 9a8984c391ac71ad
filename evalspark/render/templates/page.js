// The page is complete without this script. It adds the switches and the cut-off control.
(() => {
  "use strict";
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const views = document.getElementById("views");
  const model = document.getElementById("model");
  const slice = document.getElementById("slice");
  const wired = new WeakSet();

  function place(marker, values, stop) {
    const [fields, ...ranges] = JSON.parse(marker.dataset.follows);
    const [x, y] = fields.map((field, i) => {
      const value = values[field][stop];
      const [low, high] = ranges[i];
      return value === null ? NaN : (100 * (value - low)) / (high - low);
    });
    const inside = [x, y].every((share) => share >= -0.5 && share <= 100.5);
    marker.style.visibility = inside ? "" : "hidden";
    if (inside) {
      marker.setAttribute("cx", `${x}%`);
      marker.setAttribute("cy", `${100 - y}%`);
    }
  }

  function wire(view) {
    const control = view.querySelector(".control");
    if (!control || wired.has(view)) return;
    wired.add(view);
    const { texts, values } = JSON.parse(control.querySelector("script").textContent);
    const slider = control.querySelector("input");
    const presets = all("[data-stop]", control);
    const update = () => {
      const stop = slider.valueAsNumber;
      for (const cell of all("[data-field]", control)) cell.textContent = texts[cell.dataset.field][stop];
      for (const marker of all("[data-follows]", view)) place(marker, values, stop);
      for (const preset of presets) preset.setAttribute("aria-pressed", Number(preset.dataset.stop) === stop);
      slider.setAttribute("aria-valuetext", texts.rule[stop]);
    };
    slider.addEventListener("input", update);
    for (const preset of presets) {
      preset.addEventListener("click", () => {
        slider.value = preset.dataset.stop;
        update();
      });
    }
    update();
  }

  function show() {
    const chosen = model ? model.value : "0";
    const key = `${chosen}-${slice ? slice.value : "0"}`;
    if (!document.getElementById(`view-${key}`)) {
      views.append(document.getElementById(`stored-${key}`).content);
    }
    for (const view of views.children) view.hidden = view.id !== `view-${key}`;
    for (const part of all("[data-model]")) part.hidden = part.dataset.model !== chosen;
    wire(document.getElementById(`view-${key}`));
  }

  for (const select of [model, slice]) select?.addEventListener("change", show);
  for (const link of all("[data-slice]")) {
    link.disabled = false;
    link.addEventListener("click", () => {
      slice.value = link.dataset.slice;
      show();
      window.scrollTo(0, 0);
      slice.focus({ preventScroll: true });
    });
  }

  let folded = [];
  window.addEventListener("beforeprint", () => {
    folded = all("details:not([open])");
    for (const details of folded) details.open = true;
  });
  window.addEventListener("afterprint", () => {
    for (const details of folded) details.open = false;
  });

  document.documentElement.classList.add("scripted");
  show();
})();
