// Shows the view of the model and slice that the address names. A task's scripts get the event
// "view-shown" after every change of the address, and "model-left" before another model is shown.
const switches = { model: document.getElementById("model"), slice: document.getElementById("slice") };
const modelNames = JSON.parse(document.querySelector("main").dataset.models);
let shownView, packed;

// The views of the slices, as packing.py has stored them.
async function unpack() {
  const bytes = Uint8Array.from(atob(document.getElementById("packed").textContent), (letter) => letter.charCodeAt(0));
  packed = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

// A model's view of the chosen slice.
function viewOf(model) {
  const slice = Number(switches.slice?.value ?? 0);
  const id = `view-${model}-${slice}`;
  let view = document.getElementById(id);
  if (!view) {
    const lines = packed.views[(slice - 1) * modelNames.length + Number(model)].map((number) => packed.lines[number]);
    view = element("article", { id, hidden: true, innerHTML: lines.join("\n") });
    document.getElementById("views").append(view);
    offerExports(view);
  }
  Object.assign(view.dataset, { modelName: modelNames[model], sliceName: switches.slice?.options[slice].textContent ?? "" });
  return view;
}

// Sets a switch as the address says. Gives a sentence if the page lacks what it names.
function follow(name) {
  const wanted = address.get(name);
  const options = [...(switches[name]?.options ?? [])];
  const match = options.find((option) => option.textContent === wanted);
  const chosen = match ?? options.find((option) => option.defaultSelected) ?? options[0];
  if (chosen) chosen.selected = true;
  return wanted === null || match ? "" : `The link names the ${name} "${wanted}", which this page lacks.`;
}

function showView() {
  const lacking = document.getElementById("lacking");
  lacking.textContent = Object.keys(switches).map(follow).join(" ").trim();
  lacking.hidden = !lacking.textContent;

  const model = switches.model?.value ?? "0";
  const isWaiting = switches.slice?.selectedIndex > 0 && !packed;
  shownView = isWaiting ? undefined : viewOf(model);
  for (const view of all("#views > article")) view.hidden = view !== shownView;
  for (const part of all("[data-model]")) part.hidden = part.dataset.model !== model;
  if (isWaiting) return;

  const { facts } = shownView.querySelector("[data-facts]").dataset;
  Object.assign(document.getElementById("slice-facts"), { textContent: facts, hidden: !facts });
  document.getElementById("facts").hidden = Boolean(facts);
  shownView.dispatchEvent(new Event("view-shown", { bubbles: true }));
}

async function startViews() {
  on("change", "#model, #slice", (select) => {
    const choice = { [select.id]: select.selectedOptions[0].textContent };
    address.visit(() => {
      if (select.id === "model") shownView?.dispatchEvent(new Event("model-left", { bubbles: true }));
      address.set(choice);
    });
  });
  on("click", "[data-slice]", (link) => {
    address.visit(() => address.set({ slice: switches.slice.options[link.dataset.slice].textContent }));
    window.scrollTo(0, 0);
    switches.slice.focus({ preventScroll: true });
  });
  for (const part of all("[data-model]")) part.dataset.modelName = modelNames[part.dataset.model];
  address.onChange(showView);
  showView();
  if (!switches.slice) return;
  await unpack();
  for (const control of all("#slice, [data-slice]")) control.disabled = false;
  if (!shownView) showView();
}
