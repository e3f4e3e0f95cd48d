// Paints the boxes of a layout that are in view.

import { captions } from "./captions.js";
import { changeColor, packageColor, quietColor } from "./colors.js";
import { INLINED, OWN, SHARED } from "./data.js";
import { amount, signed } from "./format.js";
import { placeName } from "./places.js";
import { figuresOf } from "./scene.js";
import { BUNDLE, FOLD, ROOT } from "./tree.js";

const PADDING = 6;
const NARROWEST_LABEL = 24;
const NOTCH = 6;
const ROOM_FOR_FIGURE = 190;

export class Painter {
  /** Colours and fonts come from the page's `style`. The context is in CSS pixels. */
  constructor(context, style, scene) {
    Object.assign(this, { context, scene, fontFamily: style.fontFamily, ink: style.color });
    this.color = (name) => style.getPropertyValue(`--${name}`);
    this.unnamed = this.#stripes("unnamed", "unnamed-stripe");
    this.thin = this.#stripes("hover", "thin-stripe");
    context.textBaseline = "middle";
    context.letterSpacing = "0.01px"; // turns off ligatures, which redraw "->" and "<="
  }

  /** `cursor` is a box to outline, and `marked` flags frames to outline wherever they are. */
  paint(layout, top, height, { cursor, marked } = {}) {
    const { context, scene } = this;
    for (const box of layout.between(top, top + height)) {
      const { node } = box;
      const area = [box.x, box.y - top, box.width - (box.width > 3 ? 1 : 0), box.height - 1];
      const isFlagged = (flags) => node.key >= 0 && flags?.[node.frame];
      const isAside = scene.onChosen && !scene.matches && !scene.tree.sum(node, scene.onChosen);
      context.globalAlpha = isAside || box.depth < layout.top.depth ? 0.6 : 1;
      this.#fill(node, area);
      if (box.width >= NARROWEST_LABEL) this.#label(node, area);
      if (box === cursor || isFlagged(marked) || isFlagged(scene.chosen?.frames)) {
        this.#outline(area);
      }
    }
  }

  #stripes(ground, stripe) {
    const tile = new OffscreenCanvas(8, 8).getContext("2d");
    tile.fillStyle = this.color(ground);
    tile.fillRect(0, 0, 8, 8);
    tile.strokeStyle = this.color(stripe);
    tile.lineWidth = 2;
    tile.stroke(new Path2D("M-4 4L4-4M-2 10L10-2M4 12L12 4"));
    return this.context.createPattern(tile.canvas, "repeat");
  }

  #fillOf(node) {
    const { data, tree, widths, matches, baseline } = this.scene;
    if (node.key === BUNDLE) {
      const holdsMatch = matches && tree.heaviestStack(node, matches.stacks, widths.values) >= 0;
      return holdsMatch ? this.color("match") : this.thin;
    }
    if (node.key === FOLD) return this.color("fold");
    if (matches)
      return node.key >= 0 && matches.frames[node.frame] ? this.color("match") : quietColor();
    if (baseline) {
      const { value, base } = figuresOf(this.scene, node);
      return changeColor(value, base);
    }
    if (node.key in data.reasons) return this.unnamed;
    if (node.key === ROOT || !(node.flagsOfAny & OWN)) return quietColor();
    const name = placeName(data, "package", node.frame);
    return packageColor(name, node.key, node.flagsOfAll & INLINED);
  }

  #fill(node, [x, y, width, height]) {
    const { context } = this;
    context.fillStyle = this.#fillOf(node);
    context.beginPath();
    context.roundRect(x, y, width, height, width > 8 ? 3 : 0);
    context.fill();
    if (node.key < 0) return;
    if (node.key in this.scene.data.reasons) {
      context.fillStyle = this.unnamed;
      context.fillRect(x, y + height - 4, width, 4);
    }
    if (node.flagsOfAny & INLINED && width > 2 * NOTCH) {
      context.save();
      context.globalAlpha *= 0.3;
      context.fillStyle = this.ink;
      context.fill(new Path2D(`M${x} ${y}h${NOTCH}l${-NOTCH} ${NOTCH}z`));
      context.restore();
    }
  }

  #label(node, [x, y, width, height]) {
    const { context, scene } = this;
    const [isFrame, isFold] = [node.key >= 0, node.key === FOLD];
    const middle = y + height / 2 + 0.5;
    context.fillStyle = isFrame || node.key === ROOT ? this.ink : this.color("muted");
    let room = width - 2 * PADDING;
    if (width > ROOM_FOR_FIGURE && !isFold) {
      const text = this.#figure(node);
      context.font = `11.5px ${this.fontFamily}`;
      room -= context.measureText(text).width + PADDING;
      context.fillText(text, x + PADDING + room + PADDING, middle);
    }
    const slant = isFrame && node.flagsOfAny & INLINED ? "italic" : "";
    const weight = node.key === ROOT ? 600 : 400;
    context.font = `${slant} ${weight} ${isFold ? 10 : 12}px ${this.fontFamily}`;
    const mark = isFold ? "+ " : isFrame && node.flagsOfAny & SHARED ? "≡ " : "";
    const text = this.#fit(captions(scene, node), room - context.measureText(mark).width);
    context.fillText(mark + text, x + PADDING, middle);
  }

  #figure(node) {
    const { baseline, type } = this.scene;
    const { value, base } = figuresOf(this.scene, node);
    return baseline ? signed(value - base, type.unit) : amount(value, type.unit);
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
    const { context } = this;
    context.globalAlpha = 1;
    context.strokeStyle = this.ink;
    context.lineWidth = 1.5;
    context.beginPath();
    context.roundRect(x + 0.75, y + 0.75, Math.max(width - 1.5, 0.1), height - 1.5, 2.5);
    context.stroke();
  }
}
