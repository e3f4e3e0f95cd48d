// Lays the tree out in boxes, and paints them.

import { INLINED, OWN, SHARED } from "./data.js";
import { amount, counted, signed } from "./dom.js";
import { placeName, shortFunction, spellings } from "./places.js";
import { figuresOf } from "./scene.js";
import { BUNDLE, FOLD, ROOT } from "./tree.js";

export const ROW_HEIGHT = 22;
const FOLD_HEIGHT = 15;
const THINNEST = 2;
const MOST_BUNDLES = 8; // across the graph, so that a zoom to one is worth its click
const HUES = [62, 185, 295, 88, 240, 145, 48, 210];
const GREW = 27;
const SHRANK = 252;
const NEUTRAL = 260;
const LIGHT = { chroma: 0.095, lightness: 84, inlined: 3, quiet: 91, strong: 71 };
const DARK = { chroma: 0.075, lightness: 46, inlined: -3, quiet: 33, strong: 52 };
const MOST_PACKAGES = 3;
const PADDING = 6;
const NARROWEST_LABEL = 24;
const NOTCH = 6;
const ROOM_FOR_FIGURE = 190;

/** `rows[depth]` holds boxes `{node, parent, depth, x, y, width, height}` from left to right. */
export class Layout {
  constructor(tree, zoomed, width) {
    Object.assign(this, { tree, zoomed, width, rows: [], height: 0, complete: false });
    const path = [];
    for (let node = zoomed; node; node = node.parent) path.push(node);
    for (const node of path.reverse()) {
      this.top = this.#box(node, this.top, 0, width);
      this.rows.push([this.top]);
    }
  }

  /** Places the rows down to `y`. */
  reach(y) {
    while (!this.complete && this.rows.at(-1).some((box) => box.y <= y)) this.placeRow();
  }

  placeRow() {
    const row = this.rows.at(-1).flatMap((box) => this.#below(box));
    this.complete = !row.length;
    if (row.length) this.rows.push(row);
  }

  /** The boxes that are between two heights. */
  between(top, bottom) {
    const first = Math.max(0, Math.floor(top / ROW_HEIGHT) - 1);
    const near = this.rows.slice(first, Math.ceil(bottom / FOLD_HEIGHT) + 1).flat();
    return near.filter((box) => box.y <= bottom && box.y + box.height > top);
  }

  boxAt(x, y) {
    return this.between(y, y).find((box) => x >= box.x && x < box.x + box.width) ?? null;
  }

  /** The node's box, else that of its nearest ancestor that has one. */
  boxOf(node) {
    const path = [];
    for (let step = node; step; step = step.parent) path.push(step);
    let [found] = this.rows[0];
    for (const step of path.reverse().slice(1)) {
      const from =
        found.depth + 1 === this.top.depth && this.zoomed.key === BUNDLE ? this.top : found;
      const box = this.childrenOf(from).find((child) => child.node === step);
      if (!box) break;
      found = box;
    }
    return found;
  }

  childrenOf(box) {
    if (!this.complete && box.depth + 1 === this.rows.length) this.placeRow();
    return this.rows[box.depth + 1]?.filter((child) => child.parent === box) ?? [];
  }

  /** Returns the box at or under `from` with the most weight of its own. */
  heaviestLeaf(from) {
    const flat = ({ node }) =>
      this.tree.children(node).reduce((n, child) => n - child.width, node.width);
    let [best, most] = [from, 0];
    for (const waiting = [from]; waiting.length; ) {
      const box = waiting.pop();
      if (box.node.width <= most) continue;
      if (box.depth >= this.top.depth && flat(box) > most) [best, most] = [box, flat(box)];
      waiting.push(...this.childrenOf(box).reverse());
    }
    return best;
  }

  #box(node, parent, x, width) {
    const [y, depth] = parent ? [parent.y + parent.height, parent.depth + 1] : [0, 0];
    const height = node.key === FOLD ? FOLD_HEIGHT : ROW_HEIGHT;
    this.height = Math.max(this.height, y + height);
    return { node, parent, depth, x, y, width, height };
  }

  #below(parent) {
    const isBundle = parent.node.key === BUNDLE;
    if (isBundle && parent !== this.top) return [];
    const children = this.tree.children(parent.node);
    const [owner, offset] = isBundle ? [parent.node.parent, parent.node.from] : [parent.node, 0];
    // In a comparison, children that changed in opposite ways can add up to more than their parent.
    const sum = children.reduce((all, child) => all + child.width, 0);
    const scale = parent.width / Math.max(parent.node.width, sum);
    const boxes = [];
    for (let from = 0, x = parent.x; from < children.length; ) {
      let to = from + 1;
      let width = children[from].width * scale;
      const isThin = width < THINNEST;
      while (isThin && to < children.length && width < this.width / MOST_BUNDLES) {
        width += children[to++].width * scale;
      }
      const node = isThin ? this.tree.bundle(owner, offset + from, offset + to) : children[from];
      // Right under the zoom no further zoom could reveal it, so there it is never too thin.
      const drawn = parent === this.top ? Math.max(width, THINNEST) : width;
      if (drawn >= 1) boxes.push(this.#box(node, parent, Math.min(x, this.width - drawn), drawn));
      x += width;
      from = to;
    }
    return boxes;
  }
}

export const darkScheme = matchMedia("(prefers-color-scheme: dark)");

function packageColor(name, fn, isInlined) {
  const tone = darkScheme.matches ? DARK : LIGHT;
  const shift = (fn % 5) - 2; // tells neighbours apart
  const lightness = tone.lightness + shift / 2 + (isInlined ? tone.inlined : 0);
  const chroma = tone.chroma * (isInlined ? 0.75 : 1);
  return oklch(lightness, chroma, HUES[hash(name) % HUES.length] + 2 * shift);
}

function changeColor(value, base) {
  const tone = darkScheme.matches ? DARK : LIGHT;
  const change = Math.abs(value - base) / Math.max(Math.abs(value), Math.abs(base));
  if (!(change > 0.005)) return quietColor();
  const strength = Math.min(1, change);
  const lightness = tone.quiet + (tone.strong - tone.quiet) * strength;
  return oklch(lightness, 0.015 + 0.15 * strength, value > base ? GREW : SHRANK);
}

/** Returns the grey of libraries and of unchanged frames. */
function quietColor() {
  return oklch((darkScheme.matches ? DARK : LIGHT).quiet, 0.01, NEUTRAL);
}

/** In this space equal lightness looks equal, so text reads as well on every hue. */
function oklch(lightness, chroma, hue) {
  return `oklch(${lightness}% ${chroma} ${hue})`;
}

function hash(text) {
  let sum = 0;
  for (let i = 0; i < text.length; i++) sum = (sum * 31 + text.charCodeAt(i)) % 65521;
  return sum;
}

/** Returns a node's whole caption, and then ever shorter ones. */
export function captions(scene, node) {
  if (node.key === ROOT) return [scene.subject.title];
  if (node.key === BUNDLE) {
    const count = node.children.length;
    return [counted(count, "thin frame"), `${count.toLocaleString("en")} more`, "…"];
  }
  if (node.key !== FOLD) return spellings(scene.data, node.key);
  node.captions ??= foldCaptions(scene, node);
  return node.captions;
}

function foldCaptions({ data, tree }, node) {
  const byPackage = new Map();
  const functions = new Set();
  let longest = 0;
  tree.eachFolded(node, (frame, width, position) => {
    const name = libraryName(data, frame);
    byPackage.set(name, (byPackage.get(name) ?? 0) + width);
    functions.add(data.frameName[frame]);
    longest = Math.max(longest, position);
  });
  if (functions.size === 1) return spellings(data, [...functions][0]).slice(-2);
  const ranked = [...byPackage.keys()].sort((a, b) => byPackage.get(b) - byPackage.get(a));
  const names = ranked.slice(0, MOST_PACKAGES).join(", ") + (ranked[MOST_PACKAGES] ? ", …" : "");
  const depth = longest > 1 ? `, ${longest} deep` : "";
  return [`${names} · library code${depth}`, names, ranked[0]];
}

/** Start-up code such as `_start` has no package, and its binary is the reader's own program. */
function libraryName(data, frame) {
  const hasPackage = data.packages[data.functionPackage[data.frameFunction[frame]]];
  const name = placeName(data, "package", frame);
  return hasPackage || /\.so\b/.test(name) ? name : shortFunction(data, data.frameName[frame]);
}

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
      if (box === cursor || isFlagged(marked) || isFlagged(scene.chosen?.whole)) {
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
      const holdsMatch = matches && tree.heaviestStack(node, matches.through, widths.values) >= 0;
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
