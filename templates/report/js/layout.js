// Places the tree's nodes in rows. Siblings that are too thin to draw go into bundles.

import { BUNDLE, FOLD } from "./tree.js";

export const ROW_HEIGHT = 22;
const FOLD_HEIGHT = 15;
const THINNEST = 2;
const MOST_BUNDLES = 8; // across the graph, so that a zoom to one is worth its click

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
    for (let each = node; each; each = each.parent) path.push(each);
    let [found] = this.rows[0];
    for (const each of path.reverse().slice(1)) {
      const from =
        found.depth + 1 === this.top.depth && this.zoomed.key === BUNDLE ? this.top : found;
      const box = this.childrenOf(from).find((child) => child.node === each);
      if (!box) break;
      found = box;
    }
    return found;
  }

  childrenOf(box) {
    if (!this.complete && box.depth + 1 === this.rows.length) this.placeRow();
    return this.rows[box.depth + 1]?.filter((each) => each.parent === box) ?? [];
  }

  /** Of a box and those under it, the one with the most weight of its own. */
  heaviestLeaf(from) {
    const flat = ({ node }) => this.tree.children(node).reduce((n, e) => n - e.width, node.width);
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
