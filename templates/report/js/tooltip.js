// Describes the frame under the pointer or the keyboard's cursor.

import { captions } from "./captions.js";
import { INLINED, SHARED } from "./data.js";
import { byId, element } from "./dom.js";
import { amount, changeText, percent } from "./format.js";
import { sourceOf } from "./places.js";
import { figuresOf } from "./scene.js";
import { BUNDLE, FOLD, ROOT } from "./tree.js";

export const SHARED_CODE =
  "Shared code: the linker folded identical functions into one, so this may be another of them.";
const GAP = 6;

/** `anchor` is the frame's place within the tooltip's parent. */
export function showTooltip(scene, node, anchor) {
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(
    element("code", {}, captions(scene, node)[0]),
    element("small", {}, node.key >= 0 && nodeSource(scene.data, node)),
    element(
      "dl",
      {},
      ...tooltipFigures(scene, node).flatMap(([term, text]) => [
        element("dt", {}, term),
        element("dd", {}, text),
      ]),
    ),
    ...tooltipRemarks(scene.data, node).map((text) => element("small", {}, text)),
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

function nodeSource(data, { frame, severalLines }) {
  const source = sourceOf(data, frame);
  return source && severalLines ? `${source} and other lines` : source;
}

function tooltipFigures(scene, node) {
  const { type, now, before, tree, subject, baseline } = scene;
  const { value, base } = figuresOf(scene, node);
  const weight = (part, side) => `${amount(part, type.unit)} (${percent(part, side.magnitude)})`;
  if (baseline) {
    return [
      [subject.title, weight(value, now)],
      [baseline.title, weight(base, before)],
      ["Change", changeText(value, base, type.unit)],
    ];
  }
  const total = ["Cumulative", weight(value, now)];
  if (tree.options.callers || node.key < 0) return [total];
  // As in the table, a function's flat weight includes the folded libraries that its stacks end in.
  const under = (parent) =>
    tree.children(parent).reduce((sum, child) => {
      return sum + (child.key === FOLD ? under(child) : figuresOf(scene, child).value);
    }, 0);
  return [total, ["Flat", weight(value - under(node), now)]];
}

function tooltipRemarks(data, node) {
  if (node.key === ROOT) return [];
  if (node.key === FOLD) return ["Folded library frames. Click to show them."];
  if (node.key === BUNDLE) return ["Too thin to draw. Click to zoom in."];
  const partly = node.flagsOfAll & INLINED ? "" : " in some of these stacks";
  return [
    node.flagsOfAny & INLINED && `Inlined into its caller${partly}.`,
    node.flagsOfAny & SHARED && SHARED_CODE,
    node.key in data.reasons && `Unnamed: ${data.reasons[node.key]}`,
  ].filter(Boolean);
}
