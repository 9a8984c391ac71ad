// The form for the amounts. The address holds those that differ from the report's own.
const asRendered = new WeakMap();

// Remembers a part of the page as the report made it, and puts that back.
function restored(part) {
  if (!asRendered.has(part)) asRendered.set(part, part.cloneNode(true));
  part.className = asRendered.get(part).className;
  part.replaceChildren(...asRendered.get(part).cloneNode(true).childNodes);
  return part;
}

const defaultAmounts = (form) => Object.fromEntries(all("input", form).map((input) => [input.name, typedNumber(input.defaultValue)]));

function showMistakes(card, inputs) {
  const text = inputs.map(checkField).filter(Boolean).join(" ");
  Object.assign(card.querySelector(".mistake"), { textContent: text, hidden: !text });
}

// Fills the form from the address, and gives the amounts. An invalid one is not used.
function readAmounts(form) {
  const [inputs, stated] = [all("input", form), defaultAmounts(form)];
  for (const input of inputs) {
    input.disabled = false;
    if (input !== document.activeElement) input.value = address.get(input.name) ?? input.defaultValue;
  }
  showMistakes(form, inputs);
  const amounts = { ...stated };
  for (const input of inputs.filter(({ validity }) => validity.valid)) amounts[input.name] = typedNumber(input.value);
  return { amounts, changed: inputs.some(({ name }) => amounts[name] !== stated[name]) };
}

function showAnswer(view, said, best) {
  for (const stated of all("[data-topic=stated-amounts], [data-metric*=profit]", view)) stated.hidden = Boolean(said);
  view.querySelector(".tiles .typed")?.remove();
  const answer = view.querySelector("[data-topic=cut-off]");
  if (answer) restored(answer);
  if (!said) return;
  answer?.classList.toggle("alarming", said.alarming);
  answer?.replaceChildren(element("b", {}, said.lead), " ", element("span", {}, said.detail));
  const { rule } = best.point;
  const at = `${rule.startsWith("score") ? "at" : curveOf(view).terms.acting} ${rule}`;
  const figure = element("dd", {}, element("b", {}, format.money(best.value)), " ", element("small", {}, at));
  view.querySelector(".tiles")?.append(element("div", { className: "typed" }, element("dt", {}, "Highest profit"), figure));
}

// Brings all that holds a profit up to date. Gives the depth that matters, and the profit and its best stop, if any.
function showAmounts(view) {
  const [form, curve] = [view.querySelector(".amounts"), curveOf(view)];
  const { amounts, changed } = readAmounts(form);
  const isKnown = !form.matches(".live") || amounts.per_response !== null;
  const [optimum, chart] = [form.querySelector(".optimum"), view.querySelector(".profit")];
  chart.hidden = !isKnown;
  form.querySelector(".changed").hidden = !(changed && isKnown);
  const profit = new Profit(amounts);
  for (const note of all(".whole", form)) note.hidden = !profit.limits.length && !profit.fixed;
  if (!isKnown) {
    optimum.replaceChildren("With a gain and a cost, the page finds the most profitable cut-off.");
    showAnswer(view, null);
    return { useful: curve.reach };
  }

  const models = Array.from({ length: curve.models }, (_, model) => curveOf(viewOf(model))).map(
    (curve) => curve && { curve, best: profit.best(curve) },
  );
  const { best } = models.find((model) => model?.curve === curve);
  const rivals = models.filter((model) => model && model.curve !== curve);
  const said = profitSentence(curve, profit, best, rivals);
  const caveat = changed ? boundSentence(curve, best) : "";
  showAnswer(view, changed && { ...said, detail: `${said.detail} ${caveat}`.trim() }, best);
  optimum.replaceChildren(element("b", {}, said.lead), ` The profit is ${format.money(best.value)}. ${caveat}`);
  const overlaid = curve.overlaid.map((model) => models[model]).filter(Boolean);
  const useful = usefulDepth(curve, overlaid.map((model) => model.best.point.depth));
  drawProfit(chart.querySelector("figure"), overlaid, profit, !changed, showsWholeList() ? 1 : useful);
  showProfitTables(view, form, changed && { amounts, profit, best });
  return { useful, profit, best };
}

on("input", ".amounts input", (input) => {
  const value = typedNumber(input.value);
  const text = Number.isNaN(value) ? input.value : String(value ?? "");
  address.set({ [input.name]: value === typedNumber(input.defaultValue) ? null : text });
});
on("click", ".amounts .link", (button) => {
  const inputs = all("input", button.closest(".amounts"));
  document.activeElement.blur();
  address.set(Object.fromEntries(inputs.map((input) => [input.name, null])));
});

