// Takes what is on the page into a ticket: a stack as text, or the graph as an image.

import { callsOf, INLINED } from "./data.js";
import { all, amount, byId, element } from "./dom.js";
import { captions, Layout, Painter } from "./paint.js";
import { placesBy, shortName, sourceOf } from "./places.js";

const IMAGE = { width: 1200, tallest: 3000, margin: 16, lineHeight: 20, scale: 2 };
const ANSWER_MS = 1500;

/** Copies the chosen place's heaviest stack in the zoom, and says so on the button. */
export async function copyStack(scene, control) {
  const { tree, zoomed, chosen, scores } = scene;
  const heaviest = (node) => tree.heaviestStack(node, chosen.through, scores);
  const stack = [zoomed, tree.root].map(heaviest).find((found) => found >= 0);
  const label = control.dataset.label ?? control.textContent;
  control.dataset.label = label;
  if (stack === undefined) control.textContent = "No stack";
  else control.textContent = (await copy(stackText(scene, stack))) ? "Copied" : "Not allowed";
  setTimeout(() => control.replaceChildren(label), ANSWER_MS);
}

/** Lists a stack's frames, innermost first, with those of libraries. */
function stackText({ data, now, type, subject }, stack) {
  const alike = stacksLike(data, stack);
  const weight = now.measure((part) => part.sumOf(alike));
  const lines = callsOf(data.calls, stack).map((call) => {
    const frame = data.calls.frame[call];
    const inlined = data.frameFlags[frame] & INLINED ? "(inlined)" : "";
    const parts = [data.names[data.frameName[frame]], sourceOf(data, frame), inlined];
    return `  ${parts.filter(Boolean).join("  ")}\n`;
  });
  return `${subject.title}: ${amount(weight, type.unit)} ${type.name} in this stack\n${lines.join("")}`;
}

/** Flags the stacks that read the same, as those of two calls on one line do. */
function stacksLike(data, stack) {
  const { parent, frame, ofStack } = data.calls;
  const { ofFrame } = placesBy(data, "line");
  return ofStack.map((last) => {
    let [one, other] = [last, ofStack[stack]];
    while (one !== other && one && other && ofFrame[frame[one]] === ofFrame[frame[other]]) {
      [one, other] = [parent[one], parent[other]];
    }
    return one === other;
  });
}

/** A page that came over plain HTTP has no `navigator.clipboard`. */
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    const field = document.body.appendChild(element("textarea", { value: text, readOnly: true }));
    field.select();
    const isCopied = document.execCommand("copy");
    field.remove();
    return isCopied;
  }
}

/** Saves the graph under a caption that says what it shows and what it lacks. */
export function saveImage(scene) {
  const { width, tallest, margin, lineHeight, scale } = IMAGE;
  const layout = new Layout(scene.tree, scene.zoomed, width);
  layout.reach(layout.top.y + tallest);
  const top = Math.max(0, Math.min(layout.top.y, layout.height - tallest));
  const height = Math.min(layout.height - top, tallest);
  const style = getComputedStyle(byId("graph"));
  const canvas = element("canvas");
  const context = canvas.getContext("2d");
  const font = (weight) => `${weight} 13px ${style.fontFamily}`;
  context.font = font(600);
  const lines = imageCaption(scene).flatMap((text) => wrapped(context, text, width));

  const graphTop = 2 * margin + lines.length * lineHeight;
  canvas.width = scale * (width + 2 * margin);
  canvas.height = scale * (graphTop + height + margin);
  context.scale(scale, scale);
  context.fillStyle = style.getPropertyValue("--card");
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.fillStyle = style.color;
  lines.forEach((line, i) => {
    context.font = font(i ? 400 : 600);
    context.fillText(line, margin, margin + (i + 0.7) * lineHeight);
  });
  context.translate(margin, graphTop);
  new Painter(context, style, scene).paint(layout, top, height);
  const download = `flame-graph-${scene.data.title.toLowerCase().replaceAll(" ", "-")}.png`;
  element("a", { href: canvas.toDataURL(), download }).click();
}

function imageCaption(scene) {
  const { data, view, subject, baseline, chosen, zoomed } = scene;
  const texts = (selector) => all(selector).map((part) => part.textContent);
  const place = chosen && shortName(data, chosen.places, chosen.place);
  const shown = [
    view.libraries ? "With libraries" : "Own code, with libraries folded",
    zoomed.parent && `Zoomed to ${captions(scene, zoomed).slice(-2)[0]}`,
    chosen && `Outlined: ${place}${chosen.line && `, line ${chosen.line}`}`,
    view.search && `Search: ${view.search}`,
  ];
  return [
    [...texts("h1"), data.title, subject.title].join(" · "),
    ...texts('.finding:has(a[aria-current="true"]) .statement > :first-child'),
    texts("#total, .chip").join(" · "),
    [...shown, ...texts("#matched")].filter(Boolean).join(" · "),
    baseline && "Red is more than the baseline and blue is less. Figures are changes.",
    ...texts("div[data-kind]:not([hidden]) .notice summary, #remark"),
  ].filter(Boolean);
}

function wrapped(context, text, width) {
  const lines = [];
  for (const word of text.split(" ")) {
    const longer = `${lines.at(-1)} ${word}`;
    if (lines.length && context.measureText(longer).width <= width) lines.splice(-1, 1, longer);
    else lines.push(word);
  }
  return lines;
}
