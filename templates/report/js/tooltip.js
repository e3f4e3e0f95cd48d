// Describes the frame under the pointer or the keyboard's cursor.

import { byId, element } from "./dom.js";
import { amount, changeText, percent } from "./format.js";
import { INLINED, SHARED } from "./tree.js";

const GAP = 6;

/** `anchor` is the frame's place within the tooltip's parent. */
export function showTooltip(scene, node, anchor) {
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(
    element("code", {}, node.parent ? scene.data.names[node.fn] : scene.title),
    element("small", {}, node.parent && source(scene.data, node)),
    element(
      "dl",
      {},
      ...figures(scene, node).flatMap(([term, text]) => [
        element("dt", {}, term),
        element("dd", {}, text),
      ]),
    ),
    ...remarks(scene.data, node).map((text) => element("small", {}, text)),
  );
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const parent = tooltip.parentElement.getBoundingClientRect();
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const fitsBelow = parent.top + anchor.bottom + GAP + height < innerHeight;
  const above = !fitsBelow && parent.top + anchor.top - GAP - height > 0;
  tooltip.style.left = `${Math.max(0, Math.min(anchor.left, parent.width - width - 1))}px`;
  tooltip.style.top = `${above ? anchor.top - GAP - height : anchor.bottom + GAP}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}

function source(data, { frame, severalLines }) {
  const file = data.files[data.frameFile[frame]];
  const line = data.frameLine[frame];
  if (!file || !line) return file;
  return `${file}:${line}${severalLines ? " and other lines" : ""}`;
}

function figures({ type, weights, baseline, tree, title, baseTitle }, node) {
  const weight = (value, whole) => `${amount(value, type.unit)} (${percent(value, whole)})`;
  if (baseline) {
    return [
      [title, weight(node.value, weights.magnitude)],
      [baseTitle, weight(node.base, weights.baseMagnitude)],
      ["Change", changeText(node.value, node.base, type.unit)],
    ];
  }
  const total = ["Cumulative", weight(node.value, weights.magnitude)];
  if (tree.callers || !node.parent) return [total];
  const flat = tree.children(node).reduce((rest, child) => rest - child.value, node.value);
  return [total, ["Flat", weight(flat, weights.magnitude)]];
}

function remarks(data, node) {
  if (!node.parent) return [];
  const partly = node.flagsOfAll & INLINED ? "" : " in some of these stacks";
  return [
    node.flagsOfAny & INLINED && `Inlined into its caller${partly}.`,
    node.flagsOfAny & SHARED &&
      "Shared code: the linker folded identical functions into one, so this may be another of them.",
    node.fn in data.reasons && `Unnamed: ${data.reasons[node.fn]}`,
  ].filter(Boolean);
}
