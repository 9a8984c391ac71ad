// The number formats of render/formats.py, for figures that the page works out itself.
const format = (() => {
  const digits = (value, options) =>
    value.toLocaleString("en-US", { roundingMode: "halfEven", ...options });
  // Python rounds the exact binary value, which toFixed(40) spells out.
  const fixed = (value, places) =>
    new Intl.NumberFormat("en-US", {
      minimumFractionDigits: places,
      maximumFractionDigits: places,
      roundingMode: "halfEven",
    }).format(value.toFixed(40));
  const finite = (write) => (value) => (Number.isFinite(value) ? write(value + 0) : "-");
  const amount = (value) =>
    Math.abs(value) >= 1000 ? fixed(value, 0) : digits(value, { maximumSignificantDigits: 4 });
  const within = (value, low) => low <= Math.abs(value) && Math.abs(value) < 1000;

  function money(value) {
    const size = Math.abs(value);
    const text = within(size, 0.1) ? fixed(size, 2).replace(/\.00$/, "") : amount(size);
    const priced = /\p{L}$/u.test(CURRENCY) ? `${text} ${CURRENCY}` : CURRENCY + text;
    return (value < 0 ? "-" : "") + priced;
  }

  function percent(value) {
    const gap = Math.min(Math.abs(value), Math.abs(1 - value));
    const isNear = 1e-12 < gap && gap < (Math.abs(value) < 0.5 ? 0.01 : 0.001);
    const places = isNear ? Math.ceil(-Math.log10(gap)) - 1 : 1;
    return `${fixed(value * 100, places)}%`;
  }

  return {
    count: finite((value) => (within(value, 1) ? fixed(value, 1).replace(/\.0$/, "") : amount(value))),
    money: finite(money),
    percent: finite(percent),
    depth: (value) => `${Number((100 * value).toPrecision(4))}%`,
    times: finite((value) => (Math.abs(value) < 1000 ? fixed(value, 2) : amount(value))),
    tick: (value) => digits(value, { notation: Math.abs(value) < 1e4 ? "standard" : "compact", maximumSignificantDigits: 4 }),
  };
})();


// The number that a reader typed: null for no text, and NaN for text that is no number. A comma is
// the decimal sign in "0,5" and groups the digits of "1,500.5". In "1,500" it could be either.
const EITHER_COMMA = /^[-+]?[1-9]\d{0,2},\d{3}$/;

function typedNumber(typed) {
  const text = typed.trim().replace("−", "-");
  if (!text) return null;
  if (EITHER_COMMA.test(text)) return NaN;
  const isGrouped = /^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(text);
  const plain = isGrouped ? text.replaceAll(",", "") : text.replace(",", ".");
  const isNumber = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(plain) && Number.isFinite(Number(plain));
  return isNumber ? Number(plain) : NaN;
}

// Marks a field as valid or not, and gives a sentence on what is wrong with it, if anything is.
function checkField(input) {
  const [text, { min, max }] = [input.value.trim(), input.dataset];
  const value = typedNumber(text);
  let advice = "";
  if (EITHER_COMMA.test(text)) {
    advice = `write ${text.replace(",", "")} or ${Number(text.replace(",", "."))}`;
  } else if (value !== null && !(value >= (min ?? -Infinity) && value <= (max ?? Infinity))) {
    advice = "enter a number";
    if (min) advice += max ? ` from ${min} to ${max}` : ` of ${min} or more`;
  } else if (input.closest(".amounts") && Math.abs(value) > 1e100) {
    advice = "enter a smaller number";
  }
  input.setCustomValidity(advice);
  return advice && `${input.labels[0].textContent.trim()}: ${advice}.`;
}
