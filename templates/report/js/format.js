// Weights and shares, spelled as report/weights.py and report/text/ spell them.

import { element } from "./dom.js";

const LADDERS = new Map([
  ["bytes", { step: 1024, names: ["B", "KiB", "MiB", "GiB", "TiB"] }],
  ["nanoseconds", { step: 1000, names: ["ns", "us", "ms", "s"] }],
]);
const ROUNDING = { maximumFractionDigits: 1, roundingMode: "halfEven", signDisplay: "negative" };
const WHOLE = new Intl.NumberFormat("en", ROUNDING); // but for a mean or a median
const TENTHS = new Intl.NumberFormat("en", { ...ROUNDING, minimumFractionDigits: 1 });

export function amount(weight, unit) {
  const ladder = LADDERS.get(unit);
  if (!ladder || !weight) return WHOLE.format(weight);
  const power = ladder.names.findLastIndex((_, each) => ladder.step ** each <= Math.abs(weight));
  if (power <= 0) return `${Math.round(weight)} ${ladder.names[0]}`;
  return `${TENTHS.format(weight / ladder.step ** power)} ${ladder.names[power]}`;
}

export function signed(weight, unit) {
  return `${weight > 0 ? "+" : ""}${amount(weight, unit)}`;
}

/** Never rounds up to all or down to none. */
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

/** A node that is only a number is called one. */
export function nodeTitle(name) {
  return /^\d+$/.test(name) ? `node ${name}` : name;
}

export function changeText(value, base, unit) {
  if (value === base) return "no change";
  const relative = `${value > base ? "+" : "-"}${percent(Math.abs(value - base), Math.abs(base))}`;
  return `${signed(value - base, unit)} (${base ? relative : "new"})`;
}
