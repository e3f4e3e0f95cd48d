// Paints the rows of a layout that are in view.

import { changeColor, moduleColor, quietColor } from "./colors.js";
import { parsedName } from "./names.js";
import { INLINED, SHARED } from "./tree.js";

export const ROW_HEIGHT = 20;
const PADDING = 6;
const NARROWEST_LABEL = 28;
const NOTCH = 6;

export class Painter {
  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
  }

  /** `marks` has `cursor`, a box to outline, and `fn`, a function to outline wherever it is. */
  paint(scene, layout, viewport, marks) {
    this.scene = scene;
    this.#begin(viewport);
    const first = Math.max(0, Math.floor(viewport.top / ROW_HEIGHT));
    const last = Math.ceil((viewport.top + viewport.height) / ROW_HEIGHT);
    for (const box of layout.rows.slice(first, last).flat()) {
      const { node } = box;
      const area = [box.x, node.depth * ROW_HEIGHT - viewport.top, box.width, ROW_HEIGHT - 1];
      if (box.width > 3) area[2] -= 1;
      this.context.globalAlpha = node.depth < layout.zoomed.depth ? 0.55 : 1;
      this.#fill(node, area);
      if (box.width >= NARROWEST_LABEL) this.#label(node, area);
      if (node === marks.cursor?.node || (node.parent && node.fn === marks.fn)) this.#outline(area);
    }
  }

  #begin({ width, height }) {
    this.canvas.width = Math.round(width * devicePixelRatio);
    this.canvas.height = Math.round(height * devicePixelRatio);
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.textBaseline = "middle";
    this.context.letterSpacing = "0.01px"; // turns off ligatures, which redraw "->" and "<="
    const style = getComputedStyle(this.canvas);
    this.font = `12px ${style.fontFamily}`;
    this.ink = style.color;
    this.matchColor = style.getPropertyValue("--match");
    this.stripes = this.#stripes(style);
  }

  #stripes(style) {
    const tile = new OffscreenCanvas(8, 8).getContext("2d");
    tile.fillStyle = style.getPropertyValue("--unnamed");
    tile.fillRect(0, 0, 8, 8);
    tile.strokeStyle = style.getPropertyValue("--unnamed-stripe");
    tile.lineWidth = 2;
    tile.stroke(new Path2D("M-4 4L4-4M-2 10L10-2M4 12L12 4"));
    return this.context.createPattern(tile.canvas, "repeat");
  }

  #color(node) {
    const { data, matches, baseline } = this.scene;
    if (matches?.[node.fn]) return this.matchColor;
    if (baseline && !matches) return changeColor(node.value, node.base);
    if (matches || !node.parent) return quietColor();
    if (node.fn in data.reasons) return this.stripes;
    return moduleColor(parsedName(data, node.fn).module, node.fn, node.flagsOfAll & INLINED);
  }

  #fill(node, [x, y, width, height]) {
    const { context } = this;
    context.fillStyle = this.#color(node);
    context.beginPath();
    context.roundRect(x, y, width, height, width > 8 ? 2.5 : 0);
    context.fill();
    if (node.fn in this.scene.data.reasons && context.fillStyle !== this.stripes) {
      context.fillStyle = this.stripes;
      context.fillRect(x, y + height - 4, width, 4);
    }
    if (node.flagsOfAny & INLINED && width > 2 * NOTCH) {
      context.save();
      context.globalAlpha *= 0.4;
      context.fillStyle = this.ink;
      context.fill(new Path2D(`M${x} ${y}h${NOTCH}l${-NOTCH} ${NOTCH}z`));
      context.restore();
    }
  }

  #label(node, [x, y, width, height]) {
    const { context, scene } = this;
    const style = node.parent ? (node.flagsOfAny & INLINED ? "italic" : "") : "600";
    context.font = `${style} ${this.font}`;
    context.fillStyle = this.ink;
    const mark = node.flagsOfAny & SHARED ? "≡ " : "";
    const forms = node.parent ? parsedName(scene.data, node.fn).forms : [scene.title];
    const text = this.#fit(forms, width - 2 * PADDING - context.measureText(mark).width);
    context.fillText(mark + text, x + PADDING, y + height / 2 + 0.5);
  }

  /** The longest form that fits, else the start of the shortest. */
  #fit(forms, room) {
    const mostLetters = Math.floor(room / 3);
    const fits = (text) =>
      text.length <= mostLetters && this.context.measureText(text).width <= room;
    const whole = forms.find(fits);
    if (whole) return whole;
    for (let text = forms.at(-1).slice(0, mostLetters); text.length > 1; text = text.slice(0, -1)) {
      if (fits(`${text}…`)) return `${text}…`;
    }
    return "";
  }

  #outline([x, y, width, height]) {
    this.context.globalAlpha = 1;
    this.context.strokeStyle = this.ink;
    this.context.lineWidth = 1.5;
    this.context.strokeRect(x + 0.75, y + 0.75, Math.max(width - 1.5, 0.1), height - 1.5);
  }
}
