// The graph's tree, built only as far as somebody looks: the whole of it can have millions of nodes.

import { callsOf, INLINED, SHARED } from "./data.js";
import { Weights } from "./weights.js";

// A node's `key` is its function, or one of these.
export const ROOT = -1;
export const FOLD = -2; // a run of library frames
export const BUNDLE = -3; // siblings that are too thin to draw

/** Its `spans` are triples, end to end: a call, and the range of that call's stacks that it has. */
class TreeNode {
  constructor(parent, key) {
    this.parent = parent;
    this.key = key;
    this.spans = [];
    this.width = 0;
    this.frame = -1; // that of its widest span
    this.widest = 0;
    this.flagsOfAny = 0;
    this.flagsOfAll = INLINED | SHARED;
    this.severalLines = false;
    this.isOpen = false; // whether the library frames under it are spelled out
    this.children = null;
  }
}

export class Tree {
  /**
   * `callers` turns it over, and `start` flags the frames where it begins. Library frames stay
   * unfolded where they are flagged in one of `kept`, or lie under a function in the set `opened`.
   * A node is as wide as its stacks' `widths`, unless `widthOf(tree, node)` is there to say.
   */
  constructor(data, frames, widths, options) {
    Object.assign(this, { data, calls: data.calls, frames, widths, options });
    this.root = new TreeNode(null, ROOT);
    this.root.isOpen = options.opened.has(ROOT);
    if (options.callers) this.#startAtLeaves();
    else this.#startAtRoots();
    this.root.width = options.widthOf?.(this, this.root) ?? this.root.width;
  }

  /** Returns a node's children, the widest first. */
  children(node) {
    if (!node.children) {
      const found = new Map();
      const spans = this.options.foldRecursion ? this.#pastRecursion(node) : node.spans;
      for (let i = 0; i < spans.length; i += 3) {
        if (this.options.callers) this.#stepUp(node, found, spans[i], spans[i + 1], spans[i + 2]);
        else this.#stepDown(node, found, spans[i], spans[i + 1], spans[i + 2]);
      }
      for (const child of found.values()) {
        child.width = this.options.widthOf?.(this, child) ?? child.width;
      }
      const drawn = [...found.values()].filter((child) => child.width);
      node.children = drawn.sort((a, b) => b.width - a.width || a.key - b.key);
    }
    return node.children;
  }

  /** A node that stands for a range of `parent`'s children. */
  bundle(parent, from, to) {
    const children = this.children(parent).slice(from, to);
    const width = children.reduce((sum, child) => sum + child.width, 0);
    return Object.assign(new TreeNode(parent, BUNDLE), { children, width, from, to });
  }

  sum(node, weights) {
    if (node.key === BUNDLE)
      return node.children.reduce((all, child) => all + this.sum(child, weights), 0);
    const { spans } = node;
    let sum = 0;
    for (let i = 0; i < spans.length; i += 3) sum += weights.between(spans[i + 1], spans[i + 2]);
    return sum;
  }

  /** Returns the node's flagged stack that has the highest score, or -1. */
  heaviestStack(node, flagged, scores = this.widths.values) {
    let best = -1;
    for (const { spans } of node.key === BUNDLE ? node.children : [node]) {
      for (let i = 0; i < spans.length; i += 3) {
        for (let stack = spans[i + 1]; stack < spans[i + 2]; stack++) {
          const isCandidate = flagged[stack] && this.widths.values[stack];
          if (isCandidate && (best < 0 || scores[stack] > scores[best])) best = stack;
        }
      }
    }
    return best;
  }

  /** Names a node by one of its stacks and its call there, which no filter changes. */
  address(node) {
    if (node.key === BUNDLE) return `${this.address(node.parent)}~${node.from}~${node.to}`;
    return node.parent ? `${node.spans[1]}.${node.spans[0]}` : "";
  }

  /** The node at an address, or the nearest ancestor that this tree has. */
  find(address) {
    const [path, from, to] = address.split("~");
    const [stack, call] = path.split(".").map(Number);
    const isValid = path && stack in this.calls.ofStack && call in this.calls.frame;
    const node = isValid ? this.nodeAt(stack, call) : this.root;
    const bundle = to && this.bundle(node, Number(from) || 0, Number(to));
    return bundle?.width ? bundle : node;
  }

  /** The stack may have no weight here, so its path is read from a tree that has only it. */
  nodeAt(stack, call) {
    const single = new Float64Array(this.data.stackCount).fill(1, stack, stack + 1);
    const options = { ...this.options, widthOf: null };
    const alone = new Tree(this.data, this.frames, new Weights(single), options);
    const isPast = (other) => (this.options.callers ? other < call : other > call);
    let node = this.root;
    for (let [step] = alone.children(alone.root); step; [step] = alone.children(step)) {
      const child = this.children(node).find((next) => next.key === step.key);
      if (!child || isPast(step.spans[0])) break;
      node = child;
    }
    return node;
  }

  /** The first node with a flagged frame on a stack. */
  nodeOf(stack, flagged) {
    const path = callsOf(this.calls, stack).filter((call) => flagged[this.calls.frame[call]]);
    return this.nodeAt(stack, path.at(this.options.callers ? 0 : -1));
  }

  /** Calls `visit(frame, width, position in its run)` for each frame that a fold stands for. */
  eachFolded(node, visit) {
    const { parent, frame, depth, end, firstStack } = this.calls;
    const { spans } = node;
    for (let i = 0; i < spans.length; i += 3) {
      const [first, from, to] = spans.slice(i, i + 3);
      const enter = (call, width) => {
        const isInRun = width > 0 && this.#keyAt(node, call) === null;
        if (isInRun) visit(frame[call], width, Math.abs(depth[call] - depth[first]) + 1);
        return isInRun;
      };
      if (this.options.callers) {
        let call = first;
        while (call && enter(call, this.widths.between(from, to))) call = parent[call];
        continue;
      }
      for (let call = first; call < end[first]; ) {
        const range = [Math.max(from, firstStack[call]), Math.min(to, firstStack[end[call]])];
        call = enter(call, this.widths.between(...range)) ? call + 1 : end[call];
      }
    }
  }

  #startAtRoots() {
    const { count, frame, end, firstStack } = this.calls;
    const { start } = this.options;
    for (let call = 1; call < count; call++) {
      if (start && !start[frame[call]]) continue;
      this.#add(this.root, call, firstStack[call], firstStack[end[call]]);
      call = end[call] - 1;
    }
  }

  #startAtLeaves() {
    const { parent, frame, ofStack } = this.calls;
    const { start } = this.options;
    for (let stack = 0; stack < ofStack.length; stack++) {
      if (!this.widths.values[stack]) continue;
      let call = start ? ofStack[stack] : this.frames.leaf[stack];
      while (start && call && !start[frame[call]]) call = parent[call];
      if (call) this.#add(this.root, call, stack, stack + 1);
    }
  }

  #stepDown(node, found, own, from, to) {
    const { end, firstStack } = this.calls;
    for (let call = node.parent ? own + 1 : own; call < end[own] && firstStack[call] < to; ) {
      const first = Math.max(from, firstStack[call]);
      const last = Math.min(to, firstStack[end[call]]);
      const isEmpty = !this.widths.hasAny(first, last);
      call = isEmpty || this.#addChild(node, found, call, first, last) ? end[call] : call + 1;
    }
  }

  #stepUp(node, found, own, from, to) {
    const { parent } = this.calls;
    let call = node.parent ? parent[own] : own;
    while (call && !this.#addChild(node, found, call, from, to)) call = parent[call];
  }

  /** Moves each stack on to its last call of the node's function, however indirect. */
  #pastRecursion({ key, spans }) {
    if (key < 0) return spans;
    const { parent, frame, ofStack } = this.calls;
    const isOwn = (call) => this.data.frameName[frame[call]] === key;
    const moved = [];
    for (let i = 0; i < spans.length; i += 3) {
      for (let stack = spans[i + 1]; stack < spans[i + 2]; stack++) {
        if (!this.widths.values[stack]) continue;
        let last = this.options.callers ? spans[i] : ofStack[stack];
        if (!this.options.callers) while (!isOwn(last)) last = parent[last];
        else for (let call = last; call; call = parent[call]) if (isOwn(call)) last = call;
        if (moved.at(-3) === last && moved.at(-1) === stack) moved[moved.length - 1]++;
        else moved.push(last, stack, stack + 1);
      }
    }
    return moved;
  }

  /** The key of the child of `node` that a call makes; null where the call adds no row. */
  #keyAt(node, call) {
    const frame = this.calls.frame[call];
    if (!this.frames.shown[frame]) return null;
    const folds = this.frames.isFoldable(call) && !node.isOpen && !this.options.kept[frame];
    if (!folds) return this.data.frameName[frame];
    return node.key === FOLD ? null : FOLD;
  }

  #addChild(node, found, call, from, to) {
    const key = this.#keyAt(node, call);
    if (key === null) return false;
    let child = found.get(key);
    if (!child) {
      child = new TreeNode(node, key);
      const continuesRun = node.isOpen && !this.frames.own[this.calls.frame[call]];
      child.isOpen = continuesRun || this.options.opened.has(key);
      found.set(key, child);
    }
    this.#add(child, call, from, to);
    return true;
  }

  #add(node, call, from, to) {
    const { frameFlags, frameLine } = this.data;
    const frame = this.calls.frame[call];
    const width = this.widths.between(from, to);
    node.spans.push(call, from, to);
    node.width += width;
    node.flagsOfAny |= frameFlags[frame];
    node.flagsOfAll &= frameFlags[frame];
    if (node.frame >= 0 && frameLine[node.frame] !== frameLine[frame]) node.severalLines = true;
    if (width > node.widest || node.frame < 0) {
      node.widest = width;
      node.frame = frame;
    }
  }
}
