// What every page's scripts share. A page is complete without them, and prints unfolded.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Listens for an event on anything that matches the selector, now or later.
function on(type, selector, listener) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) listener(target, event);
  });
}

// navigator.clipboard is not available over plain HTTP, nor in a notebook's frame.
function copyButton(label, makeText) {
  const button = element("button", { type: "button", className: "copy" }, label);
  button.addEventListener("click", () => {
    const fill = (event) => {
      event.clipboardData.setData("text/plain", makeText());
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    button.textContent = document.execCommand("copy") ? "Copied" : "The browser refused to copy";
    document.removeEventListener("copy", fill);
    setTimeout(() => (button.textContent = label), 2000);
  });
  return button;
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

