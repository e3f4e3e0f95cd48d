// The call tree, built only as far as somebody looks: the whole of it can have millions of nodes.

import { END, Walk } from "./walk.js";

export const INLINED = 1;
export const SHARED = 2;

/**
 * A node owns the stacks `order[start..end)`, whose cursors stand just past its frame. Where all go
 * on to one frame, `next` says so, and the cursors may lag within that frame's location.
 */
class TreeNode {
  constructor(parent, fn) {
    this.parent = parent;
    this.fn = fn;
    this.depth = parent ? parent.depth + 1 : 0;
    this.start = 0;
    this.end = 0;
    this.width = 0;
    this.value = 0;
    this.base = 0;
    this.frame = END; // that of its heaviest stack
    this.heaviest = 0;
    this.flagsOfAny = 0;
    this.flagsOfAll = INLINED | SHARED;
    this.severalLines = false;
    this.next = END;
    this.children = null;
  }
}

export class Tree {
  /** With `fn`, only that function's callees or callers, merged from wherever it occurs. */
  constructor(data, weights, { callers, fn }) {
    Object.assign(this, { data, weights, callers, fn });
    this.walk = new Walk(data, callers);
    this.order = new Uint32Array(data.stackCount);
    this.childOf = new Array(data.names.length).fill(null);
    this.root = new TreeNode(null, null);
    for (let stack = 0; stack < data.stackCount; stack++) {
      if (!weights.width[stack]) continue;
      this.walk.start(stack, fn);
      if (fn !== null && this.walk.frame[stack] === END) continue;
      this.order[this.root.end] = stack;
      this.#weigh(this.root, stack);
    }
  }

  /** Widest first. */
  children(node) {
    if (node.children) return node.children;
    if (node.next === END) {
      node.children = this.#group(node);
      this.#partition(node);
    } else {
      node.children = [this.#onlyChild(node)];
    }
    return node.children;
  }

  /** A short name for a node that holds under any filter: one of its stacks, and its depth. */
  address(node) {
    return node.parent ? `${this.order[node.start]}.${node.depth}` : "";
  }

  /** The node at an address, or the nearest ancestor that this tree has. */
  find(address) {
    const [stack, depth] = address.split(".").map(Number);
    let node = this.root;
    if (!(Number.isInteger(stack) && stack >= 0 && stack < this.data.stackCount)) return node;
    const walk = new Walk(this.data, this.callers);
    walk.start(stack, this.fn);
    while (node.depth < depth && walk.frame[stack] !== END) {
      const fn = this.data.frameFunction[walk.frame[stack]];
      const child = this.children(node).find((each) => each.fn === fn);
      if (!child) break;
      node = child;
      walk.advance(stack);
    }
    return node;
  }

  #weigh(node, stack) {
    node.end++;
    node.width += this.weights.width[stack];
    node.value += this.weights.value[stack];
    node.base += this.weights.base[stack];
  }

  /** Most frames are inlined ones that no stack leaves, and those cost no pass over the stacks. */
  #onlyChild(node) {
    const { order, walk } = this;
    const { start, end, width, value, base, next: frame } = node;
    const child = new TreeNode(node, this.data.frameFunction[frame]);
    Object.assign(child, { start, end, width, value, base });
    this.#describe(child, frame, width);
    child.next = walk.nextInLocation(order[start], frame);
    if (child.next === END) {
      for (let i = start; i < end; i++) walk.leaveLocation(order[i]);
      child.next = this.#commonFrame(child);
    }
    return child;
  }

  #commonFrame({ start, end }) {
    const { order, walk } = this;
    const frame = walk.frame[order[start]];
    for (let i = start + 1; i < end; i++) if (walk.frame[order[i]] !== frame) return END;
    return frame;
  }

  #group(node) {
    const children = [];
    for (let i = node.start; i < node.end; i++) {
      const stack = this.order[i];
      const frame = this.walk.frame[stack];
      if (frame === END) continue;
      const fn = this.data.frameFunction[frame];
      if (!this.childOf[fn]) {
        this.childOf[fn] = new TreeNode(node, fn);
        children.push(this.childOf[fn]);
      }
      this.#weigh(this.childOf[fn], stack);
      this.#describe(this.childOf[fn], frame, this.weights.width[stack]);
    }
    return children.sort((a, b) => b.width - a.width || a.fn - b.fn);
  }

  #describe(node, frame, width) {
    const { frameFlags, frameLine } = this.data;
    node.flagsOfAny |= frameFlags[frame];
    node.flagsOfAll &= frameFlags[frame];
    if (node.frame !== END && frameLine[node.frame] !== frameLine[frame]) node.severalLines = true;
    if (width > node.heaviest) {
      node.heaviest = width;
      node.frame = frame;
    }
  }

  /** Gives each child its stretch of `order`. The stacks that end in `node` go last. */
  #partition(node) {
    const { order, walk, childOf } = this;
    const { frameFunction } = this.data;
    let next = node.start;
    for (const child of node.children) {
      const count = child.end;
      child.start = next;
      child.end = next;
      next += count;
    }
    const stacks = order.slice(node.start, node.end);
    for (let i = 0; i < stacks.length; i++) {
      const stack = stacks[i];
      const frame = walk.frame[stack];
      if (frame === END) {
        order[next++] = stack;
      } else {
        order[childOf[frameFunction[frame]].end++] = stack;
        walk.advance(stack);
      }
    }
    for (const child of node.children) {
      childOf[child.fn] = null;
      child.next = this.#commonFrame(child);
    }
  }
}
