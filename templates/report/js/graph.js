// The flame graph: a canvas over a scrolling box, for pointer and keyboard, and its tooltip.

import { INLINED, SHARED } from "./data.js";
import { amount, byId, changeText, element, painted, percent } from "./dom.js";
import { captions, darkScheme, Layout, Painter, ROW_HEIGHT } from "./paint.js";
import { sourceOf } from "./places.js";
import { figuresOf, heaviestNode } from "./scene.js";
import { BUNDLE, FOLD, ROOT } from "./tree.js";
import { addToView, changeView, fragmentOf, NO_PLACE } from "./view.js";

// How much stays in view above a zoomed frame, as a way back, and around a frame that is sought.
const CONTEXT = 4 * ROW_HEIGHT;
const LEAST_HEIGHT = 300;
const LEGEND_HEIGHT = 44;
const SLICE_MS = 15;
export const SHARED_CODE =
  "Shared code: the linker folded identical functions into one, so this may be another of them.";
const GAP = 6;

export class Graph {
  constructor() {
    this.scroller = byId("graph");
    this.canvas = this.scroller.querySelector("canvas");
    this.marks = { cursor: null, marked: null };
    this.scrollTops = new Map(); // by view, for Back and Forward
    this.#listen();
  }

  show(scene) {
    const { scroller, scene: old } = this;
    const oldTop = scroller.scrollTop;
    if (old) this.scrollTops.set(fragmentOf(old.view), oldTop);
    const cursor = !this.byMouse && old?.data === scene.data && this.marks.cursor;
    const cursorAddress = cursor && old.tree.address(cursor.node);
    this.scene = scene;
    if (old?.data !== scene.data) this.#fitWindow();
    if (scene.zoomed !== old?.zoomed) this.#lay();
    const isNew = (field) => scene.view[field] !== old?.view[field];
    const isSwitched = old && isNew("libraries") && scene.chosen;
    const remembered = isSwitched ? undefined : this.scrollTops.get(fragmentOf(scene.view));
    const moved = ["kind", "zoom", "callers", "rooted", "libraries"].some(isNew);
    this.#scrollTo(remembered ?? (moved ? this.layout.top.y - CONTEXT : oldTop));
    const wasClicked = isNew("zoom") && scene.view.zoom && scene.view.zoom !== "place";
    const sought =
      ((isNew("search") || isNew("regex")) && scene.matches) ||
      ((isSwitched || (["place", "line", "under"].some(isNew) && !wasClicked)) && scene.chosen);
    const found = remembered === undefined && sought && heaviestNode(scene, sought, scene.zoomed);
    if (found) this.#reveal(this.layout.boxOf(found), CONTEXT);
    this.#point(cursor ? this.layout.boxOf(scene.tree.find(cursorAddress)) : null);
  }

  /** Outlines the flagged frames; null for none. */
  mark(flagged) {
    this.marks.marked = flagged;
    this.#draw();
  }

  #listen() {
    const { canvas, scroller } = this;
    canvas.addEventListener("pointermove", (event) => this.#hover(event));
    canvas.addEventListener("pointerleave", () => this.byMouse && this.#point(null));
    canvas.addEventListener("click", (event) => {
      this.#hover(event);
      this.#open();
    });
    scroller.addEventListener("keydown", (event) => this.#press(event));
    scroller.addEventListener("blur", () => this.#point(null));
    scroller.addEventListener("scroll", () => this.#point(this.byMouse ? null : this.marks.cursor));
    addEventListener("resize", () => this.#fitWindow());
    darkScheme.addEventListener("change", () => this.#draw());
    // A frame later, as drawing can change the box's height, which an observer must not.
    new ResizeObserver(() => requestAnimationFrame(() => this.#resize())).observe(scroller);
  }

  /** The box ends within the first screen, so that what it scrolls to can be seen. */
  #fitWindow() {
    const top = this.scroller.getBoundingClientRect().top + scrollY;
    this.tallest = Math.max(
      LEAST_HEIGHT,
      document.documentElement.clientHeight - top - LEGEND_HEIGHT,
    );
    this.scroller.style.maxHeight = `${this.tallest}px`;
  }

  #resize() {
    if (!this.layout || this.layout.width === this.scroller.clientWidth) return this.#draw();
    this.#lay();
    this.#point(null);
  }

  #lay() {
    const layout = new Layout(this.scene.tree, this.scene.zoomed, this.scroller.clientWidth);
    this.layout = layout;
    painted().then(() => setTimeout(() => this.#layRest(layout)));
  }

  /** The rows out of sight are placed in slices, so that the page stays responsive. */
  #layRest(layout) {
    if (layout !== this.layout) return;
    const deadline = performance.now() + SLICE_MS;
    while (!layout.complete && performance.now() < deadline) layout.placeRow();
    this.#extend(0);
    if (!layout.complete) setTimeout(() => this.#layRest(layout));
  }

  /** Makes the box scroll as far as the rows that are placed, at least those seen from `top`. */
  #extend(top) {
    this.layout.reach(top + this.tallest);
    byId("rows").style.height = `${this.layout.height}px`;
  }

  #scrollTo(top) {
    this.#extend(Math.max(0, top));
    this.scroller.scrollTop = top;
  }

  #reveal(box, margin = 0) {
    const { scroller } = this;
    this.#extend(box.y);
    const lowest = box.y + box.height + margin - scroller.clientHeight;
    this.#scrollTo(Math.max(lowest, Math.min(scroller.scrollTop, box.y - margin)));
  }

  #draw() {
    if (!this.layout) return;
    const { canvas, scroller, layout } = this;
    this.#extend(scroller.scrollTop);
    const { scrollTop: top, clientHeight: height } = scroller;
    canvas.style.height = `${height}px`;
    canvas.width = Math.round(layout.width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    new Painter(context, getComputedStyle(canvas), this.scene).paint(
      layout,
      top,
      height,
      this.marks,
    );
  }

  #hover(event) {
    if (!this.layout) return;
    this.byMouse = event.pointerType !== "touch";
    const box = this.layout.boxAt(event.offsetX, event.offsetY + this.scroller.scrollTop);
    this.canvas.style.cursor = box ? "pointer" : "";
    if (box !== this.marks.cursor) this.#point(box, event.offsetX);
  }

  #point(box, x = box?.x) {
    this.marks.cursor = box;
    this.#draw();
    if (!box) return hideTooltip();
    const top = this.scroller.offsetTop + box.y - this.scroller.scrollTop;
    const left = this.scroller.offsetLeft + x;
    showTooltip(this.scene, box.node, { left, top, bottom: top + box.height });
  }

  /** Spells out a fold. Zooms to any other frame, and shows its function in the panel. */
  #open() {
    const { node } = this.marks.cursor ?? {};
    if (!node) return;
    const { data, tree, view } = this.scene;
    if (node.key === FOLD) return addToView("open", data.names[node.parent.key] ?? "");
    const zoom = tree.address(node);
    if (node.key === BUNDLE || view.rooted) return changeView({ zoom });
    changeView({ ...NO_PLACE, zoom, place: node.key === ROOT ? "" : data.names[node.key] });
  }

  #press(event) {
    if (!this.layout || event.altKey || event.ctrlKey || event.metaKey) return;
    const target = this.#target(event.key);
    if (!target) return;
    event.preventDefault();
    this.byMouse = false;
    this.#reveal(target);
    this.#point(target);
    if (event.key === "Enter") this.#open();
  }

  /** The box that a key leads to; null for a key that is not ours. */
  #target(key) {
    const { layout } = this;
    const from = this.marks.cursor ?? layout.top;
    const row = layout.rows[from.depth];
    const moves = {
      ArrowLeft: () => row[row.indexOf(from) - 1] ?? from,
      ArrowRight: () => row[row.indexOf(from) + 1] ?? from,
      ArrowUp: () => from.parent ?? from,
      ArrowDown: () => layout.childrenOf(from)[0] ?? from,
      Home: () => layout.rows[0][0],
      End: () => layout.heaviestLeaf(from),
      Enter: () => from,
    };
    return moves[key]?.() ?? null;
  }
}

/** `anchor` is the frame's place within the tooltip's parent. */
function showTooltip(scene, node, anchor) {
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

function hideTooltip() {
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
