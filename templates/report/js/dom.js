// Builds elements from text only, so that nothing from a profile can become markup.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export function shape(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter(Boolean));
  return made;
}

export function button(text, onclick, properties = {}) {
  return element("button", { type: "button", onclick, ...properties }, text);
}

/** A thin bar, filled to `share` of its width. */
export function bar(share) {
  const filled = element("i");
  filled.style.width = `${100 * Math.min(1, Math.abs(share) || 0)}%`;
  return element("span", { className: "bar" }, filled);
}

/** One line that is cut at its start, where paths and the names of pods are alike. */
export function cutAtStart(text, className = "") {
  const properties = { className: `cut-at-start ${className}`, title: text };
  return element("span", properties, element("bdi", {}, text));
}

/** Replaces a part's content, and gives the focus back to the element with the same ID. */
export function refill(part, ...children) {
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  part.replaceChildren(...children.filter(Boolean));
  if (focused) byId(focused)?.focus({ preventScroll: true });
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
