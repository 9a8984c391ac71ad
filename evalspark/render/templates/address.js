// The reader's choices. They are kept after the address's "#", so that a link restores them.
const address = (() => {
  const listeners = [];
  let values, writing;
  const read = () => (values = new URLSearchParams(location.hash.slice(1)));
  const announce = () => listeners.forEach((listener) => listener());

  const exists = location.protocol !== "about:"; // a notebook's frame has none
  const link = () => location.href.split("#")[0] + (String(values) && `#${values}`);

  function write() {
    clearTimeout(writing);
    if (exists) history.replaceState(null, "", link());
  }

  // Browsers limit how often the address may change.
  function writeSoon() {
    clearTimeout(writing);
    writing = setTimeout(write, 150);
  }

  window.addEventListener("popstate", () => {
    clearTimeout(writing);
    document.activeElement?.blur(); // or the field would keep its text
    read();
    announce();
  });
  if (exists) (document.querySelector(".switches") ?? document.querySelector("header")).append(copyButton("Copy link", link));
  read();

  return {
    get: (key) => values.get(key),
    // A finite number, or else null.
    number(key) {
      const text = values.get(key)?.trim();
      return text && Number.isFinite(Number(text)) ? Number(text) : null;
    },
    // A null removes its key.
    set(changes) {
      for (const [key, value] of Object.entries(changes)) {
        if (value === null) values.delete(key);
        else values.set(key, value);
      }
      writeSoon();
      announce();
    },
    // Makes the changes of `move` a new entry of the history, so that Back undoes them.
    visit(move) {
      write();
      if (exists) history.pushState(null, "", link());
      move();
      write();
    },
    onChange: (listener) => listeners.push(listener),
  };
})();

