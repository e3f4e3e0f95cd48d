// Builds elements from text only, so that nothing from a profile can become markup, and spells
// weights as the command line does.

const ROUNDING = { maximumFractionDigits: 1, roundingMode: "halfEven", signDisplay: "negative" };
const WHOLE = new Intl.NumberFormat("en", ROUNDING); // but for a mean or a median
const TENTHS = new Intl.NumberFormat("en", { ...ROUNDING, minimumFractionDigits: 1 });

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

const LADDERS = new Map([
  ["bytes", { step: 1024, names: ["B", "KiB", "MiB", "GiB", "TiB"] }],
  ["nanoseconds", { step: 1000, names: ["ns", "us", "ms", "s"] }],
]);

export function amount(weight, unit) {
  const ladder = LADDERS.get(unit);
  if (!ladder || !weight) return WHOLE.format(weight);
  const power = ladder.names.findLastIndex((_, rung) => ladder.step ** rung <= Math.abs(weight));
  if (power <= 0) return `${Math.round(weight)} ${ladder.names[0]}`;
  return `${TENTHS.format(weight / ladder.step ** power)} ${ladder.names[power]}`;
}

export function signed(weight, unit) {
  return `${weight > 0 ? "+" : ""}${amount(weight, unit)}`;
}

/** Spells a share, and never rounds it up to 100% or down to 0%. */
export function percent(part, whole) {
  if (!whole) return "–";
  const share = part / whole;
  if (share === 0 || share === 1) return `${share * 100}%`;
  const shown = share > 0 && share < 1 ? Math.min(Math.max(share, 0.001), 0.999) : share;
  return `${TENTHS.format(shown * 100)}%`;
}

/** A weight as an element that also has its exact value. */
export function figure(weight, unit) {
  return exactly(weight, amount(weight, unit));
}

export function changeFigure(change, unit) {
  const className = ["shrank", "muted", "grew"][Math.sign(change) + 1];
  return Object.assign(exactly(change, change ? signed(change, unit) : "±0"), { className });
}

function exactly(value, text) {
  return element("data", { value, title: WHOLE.format(value) }, text);
}

export function counted(count, noun) {
  return `${WHOLE.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Calls a node that is only a number "node 3". */
export function nodeTitle(name) {
  return /^\d+$/.test(name) ? `node ${name}` : name;
}

export function changeText(value, base, unit) {
  if (value === base) return "no change";
  const relative = `${value > base ? "+" : "-"}${percent(Math.abs(value - base), Math.abs(base))}`;
  return `${signed(value - base, unit)} (${base ? relative : "new"})`;
}
