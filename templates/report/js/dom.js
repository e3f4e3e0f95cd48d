// Builds elements from text only, so that nothing from a profile can become markup.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export function byId(id) {
  return document.getElementById(id);
}

export function all(selector) {
  return [...document.querySelectorAll(selector)];
}

/** `options` are [value, text] pairs. */
export function fillSelect(select, options, chosen) {
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  select.value = chosen;
}

/** Resolves once what has changed is on the screen. */
export function painted() {
  return new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
}
