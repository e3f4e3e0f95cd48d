// Which captures a view shows, and what it can compare them with.
//
// A side is `{id, title, parts, divisor}`, where a part lists captures. Each of its figures
// is the median of its parts' sums, over the divisor. Only a node's peers have several parts.

import { BASE_PREFIX } from "./data.js";
import { counted, nodeTitle } from "./dom.js";

export const NO_BASELINE = "none";
export const PEERS = "peers";
export const AT = "at:";
export const OTHER_NODE = "node:";
export const BASE = "base";

export class Sides {
  /** `nodes` are those that pass the label filters. `at` is as for --at: first, last or N. */
  constructor(data, nodes, type, at) {
    Object.assign(this, { data, type, at });
    this.nodes = nodes.filter((node) => this.#measures(this.captureOf(node)));
    this.new = this.nodes.filter((node) => !node.isBase);
    this.base = this.nodes.filter((node) => node.isBase);
  }

  captureOf({ captures, current }, at = this.at) {
    const number = { first: 1, last: captures.at(-1).number }[at] ?? Number(at);
    if (!(number > 0)) return current;
    const distance = (capture) => Math.abs(capture.number - number);
    return captures.reduce((best, next) => (distance(next) < distance(best) ? next : best));
  }

  /** Lists what can be shown: all nodes, unless there is only one, and then each node. */
  subjects() {
    const whole = (id, title, nodes) => ({ ...this.#sum(id, title, nodes), nodes });
    const single = (node) => ({ ...whole(node.id, this.#title(node), [node]), node });
    const group = (id, title, nodes) =>
      nodes.length === 1 ? [single(nodes[0])] : [whole(id, title, nodes), ...nodes.map(single)];
    if (!this.data.isDiff) return group("", "All nodes", this.new);
    return [...group("", "New", this.new), ...group(BASE_PREFIX, "Base", this.base)];
  }

  /** Lists what a subject can be compared with. */
  baselines(subject) {
    const { node } = subject;
    const others = node ? this.nodes.filter((other) => other !== node) : [];
    return [
      this.data.isDiff && !subject.id.startsWith(BASE_PREFIX) && this.baseOf(subject),
      node && this.peersOf(node),
      ...this.moments(subject).map(([at, title]) => this.#sum(AT + at, title, subject.nodes, at)),
      ...others.map((other) => this.#sum(OTHER_NODE + other.id, this.#title(other), [other])),
    ].filter(Boolean);
  }

  /** `[at, title]` for each time at which a subject can be seen. */
  moments({ node, nodes }) {
    if (!nodes.some((member) => member.captures.length > 1)) return [];
    if (!node) return ["first", "last"].map((at) => [at, `each node's ${at} snapshot`]);
    const usable = node.captures.filter((capture) => this.#measures(capture));
    return usable.map((capture) => [`${capture.number}`, captureTitle(capture)]);
  }

  /** The median of the nodes that the findings compare it with; null where there are none. */
  peersOf(node) {
    const peers = this.nodes.filter((other) => node.peers.has(other));
    const parts = peers.map((peer) => [this.captureOf(peer)]);
    const title = peers[1] ? `the median of its ${peers.length} peers` : "its one peer";
    return parts.length ? { id: PEERS, title, parts, divisor: 1 } : null;
  }

  /** As in `diff`: the sides as wholes, and a node against its namesake or the base's mean. */
  baseOf({ node, nodes }) {
    if (nodes.length === this.new.length) return this.#sum(BASE, "Base", this.base);
    const namesake = this.base.find((other) => other.name === node.name);
    if (namesake) return this.#sum(BASE, this.#title(namesake), [namesake]);
    const title = `the mean of Base's ${counted(this.base.length, "node")}`;
    return { ...this.#sum(BASE, title, this.base), divisor: this.base.length || 1 };
  }

  #sum(id, title, nodes, at = this.at) {
    const captures = nodes.map((node) => this.captureOf(node, at));
    return { id, title, parts: [captures], divisor: 1 };
  }

  #title(node) {
    const side = this.data.isDiff ? `${node.isBase ? "Base" : "New"}: ` : "";
    return side + nodeTitle(node.name);
  }

  #measures(capture) {
    return !this.type.lacking.includes(capture.index);
  }
}

export function captureTitle(capture) {
  return `snapshot ${capture.number}${capture.time && ` (${captureTime(capture)})`}`;
}

/** Leaves out the date where all of the node's snapshots share it. */
export function captureTime({ time, node }) {
  const [date, clock] = time.split(" ");
  return (
    time && `${node.captures.every((capture) => capture.time.startsWith(date)) ? clock : time} UTC`
  );
}

export function capturesIn(...sides) {
  return sides.flatMap((side) => side?.parts.flat() ?? []);
}

/** Returns the length that captures are scaled to, or 0. Peers are scaled to the node's. */
export function commonLength({ alikeLengths }, subject, baseline) {
  const lengths = capturesIn(subject, baseline).flatMap(({ samples, length }) =>
    samples ? length : [],
  );
  const [shortest, longest] = [Math.min(...lengths), Math.max(...lengths)];
  if (!(alikeLengths && shortest > 0 && longest > alikeLengths * shortest)) return 0;
  return baseline.id === PEERS ? lengths[0] : longest;
}
