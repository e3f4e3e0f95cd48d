// The flame graph: a viewport-sized canvas over a scrolling box, for pointer and keyboard.

import { darkScheme } from "./colors.js";
import { byId, painted } from "./dom.js";
import { Layout } from "./layout.js";
import { Painter, ROW_HEIGHT } from "./paint.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

// How many of a zoomed frame's ancestors stay in view, as a way back.
const ROWS_OF_CONTEXT = 3;
const SLICE_MS = 15;

export class Graph {
  constructor(change) {
    this.change = change;
    this.scroller = byId("graph");
    this.canvas = this.scroller.querySelector("canvas");
    this.painter = new Painter(this.canvas);
    this.marks = { cursor: null, fn: null };
    this.layout = null;
    this.#listen();
  }

  show(scene) {
    this.scene = scene;
    if (scene.zoomed === this.layout?.zoomed) return this.#draw();
    const pointedAt = this.marks.cursor?.node;
    const top = Math.max(0, scene.zoomed.depth - ROWS_OF_CONTEXT) * ROW_HEIGHT;
    this.#lay();
    this.#extend(top);
    this.scroller.scrollTop = top;
    this.#point(this.byMouse ? null : this.layout.boxOf(pointedAt));
  }

  /** Outlines a function's frames; null for none. */
  mark(fn) {
    this.marks.fn = fn;
    this.#draw();
  }

  #listen() {
    const { canvas, scroller } = this;
    canvas.addEventListener("pointermove", (event) => this.#hover(event));
    canvas.addEventListener("pointerleave", () => this.byMouse && this.#point(null));
    canvas.addEventListener("click", (event) => {
      this.#hover(event);
      this.#zoom();
    });
    scroller.addEventListener("keydown", (event) => this.#press(event));
    scroller.addEventListener("blur", () => this.#point(null));
    scroller.addEventListener("scroll", () => this.#point(this.byMouse ? null : this.marks.cursor));
    darkScheme.addEventListener("change", () => this.#draw());
    new ResizeObserver(() => {
      if (!this.layout || this.width === scroller.clientWidth) return this.#draw();
      this.#lay();
      this.#point(null);
    }).observe(scroller);
  }

  #lay() {
    this.width = this.scroller.clientWidth;
    this.layout = new Layout(this.scene.tree, this.scene.zoomed, this.width);
    painted().then(() => setTimeout(() => this.#layRest()));
  }

  /** The rows out of sight are placed in slices, so that the page stays responsive. */
  #layRest() {
    const { layout } = this;
    const deadline = performance.now() + SLICE_MS;
    while (!layout.complete && performance.now() < deadline) layout.reach(layout.rows.length);
    this.#extend(0);
    if (!layout.complete) setTimeout(() => layout === this.layout && this.#layRest());
  }

  /** Makes the box scroll as far as the rows that are placed, at least those seen from `top`. */
  #extend(top) {
    this.layout.reach((top + this.scroller.clientHeight) / ROW_HEIGHT);
    byId("rows").style.height = `${this.layout.rows.length * ROW_HEIGHT}px`;
  }

  #draw() {
    if (!this.layout) return;
    const { scrollTop: top, clientHeight: height } = this.scroller;
    this.#extend(top);
    this.canvas.style.height = `${height}px`;
    this.painter.paint(this.scene, this.layout, { top, height, width: this.width }, this.marks);
  }

  #hover(event) {
    if (!this.layout) return;
    this.byMouse = event.pointerType === "mouse";
    const depth = Math.floor((event.offsetY + this.scroller.scrollTop) / ROW_HEIGHT);
    const box = this.layout.boxAt(event.offsetX, depth);
    this.canvas.style.cursor = box ? "pointer" : "";
    if (box !== this.marks.cursor) this.#point(box, event.offsetX);
  }

  #point(box, x = box?.x) {
    this.marks.cursor = box;
    this.#draw();
    if (!box) return hideTooltip();
    const top = this.scroller.offsetTop + box.node.depth * ROW_HEIGHT - this.scroller.scrollTop;
    const left = this.scroller.offsetLeft + x;
    showTooltip(this.scene, box.node, { left, top, bottom: top + ROW_HEIGHT });
  }

  #zoom() {
    if (this.marks.cursor) this.change({ zoom: this.scene.tree.address(this.marks.cursor.node) });
  }

  #press(event) {
    if (!this.layout || event.altKey || event.ctrlKey || event.metaKey) return;
    const target = this.#target(event.key);
    if (!target) return;
    event.preventDefault();
    this.byMouse = false;
    this.#reveal(target.node.depth);
    this.#point(target);
    if (event.key === "Enter") this.#zoom();
  }

  /** The box that a key leads to; null for a key that is not ours. */
  #target(key) {
    const { layout } = this;
    const from = this.marks.cursor ?? layout.boxOf(layout.zoomed);
    const { depth } = from.node;
    const beside = (step) => layout.rows[depth][layout.rows[depth].indexOf(from) + step] ?? from;
    const below = (box) => {
      layout.reach(box.node.depth + 1);
      return layout.rows[box.node.depth + 1]?.find((each) => each.node.parent === box.node);
    };
    const deepest = () => {
      let box = from;
      for (let next = below(box); next; next = below(box)) box = next;
      return box;
    };
    const moves = {
      ArrowLeft: () => beside(-1),
      ArrowRight: () => beside(1),
      ArrowUp: () => layout.boxOf(from.node.parent) ?? from,
      ArrowDown: () => below(from) ?? from,
      Home: () => layout.rows[0][0],
      End: deepest,
      Enter: () => from,
    };
    return moves[key]?.() ?? null;
  }

  #reveal(depth) {
    const { scroller } = this;
    const top = depth * ROW_HEIGHT;
    this.#extend(top);
    const lowest = top + ROW_HEIGHT - scroller.clientHeight;
    scroller.scrollTop = Math.max(lowest, Math.min(scroller.scrollTop, top));
  }
}
