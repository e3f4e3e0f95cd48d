// Which captures a view shows, and what it can compare them with.
//
// A side is `{id, title, parts, divisor}`, where a part lists `[capture, times]`. Each of its figures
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
    return captures.reduce((best, each) => (distance(each) < distance(best) ? each : best));
  }

  /** What can be shown. The first is the default, and a lone node is the whole. */
  subjects() {
    const whole = (id, title, nodes) => ({ ...this.#sum(id, title, nodes), nodes });
    const single = (node) => ({ ...whole(node.id, this.#title(node), [node]), node });
    const group = (id, title, nodes) =>
      nodes.length === 1 ? [single(nodes[0])] : [whole(id, title, nodes), ...nodes.map(single)];
    if (!this.data.isDiff) return group("", "All nodes", this.new);
    return [...group("", "New", this.new), ...group(BASE_PREFIX, "Base", this.base)];
  }

  /** What a subject can be compared with. */
  baselines(subject) {
    const { node } = subject;
    const others = node ? this.nodes.filter((each) => each !== node) : [];
    return [
      ...(this.data.isDiff && !subject.id.startsWith(BASE_PREFIX) ? this.#bases(subject) : []),
      node && this.peersOf(node),
      ...this.moments(subject).map(([at, title]) => this.#sum(AT + at, title, subject.nodes, at)),
      ...others.map((each) => this.#sum(OTHER_NODE + each.id, this.#title(each), [each])),
    ].filter(Boolean);
  }

  /** `[at, title]` for each time at which a subject can be seen. */
  moments({ node, nodes }) {
    if (!nodes.some((each) => each.captures.length > 1)) return [];
    if (!node) return ["first", "last"].map((at) => [at, `each node's ${at} snapshot`]);
    const usable = node.captures.filter((capture) => this.#measures(capture));
    return usable.map((capture) => [`${capture.number}`, captureTitle(capture)]);
  }

  /** The median of the nodes that the findings compare it with; null where there are none. */
  peersOf(node) {
    const peers = this.nodes.filter((each) => node.peers.has(each));
    const parts = peers.map((each) => [[this.captureOf(each), 1]]);
    const title = peers[1] ? `the median of its ${peers.length} peers` : "its one peer";
    return parts.length ? { id: PEERS, title, parts, divisor: 1 } : null;
  }

  /** Each of these nodes against its namesake, else against the mean of the base's nodes. */
  likeForLike(nodes) {
    const namesake = (node) => this.base.find((each) => each.name === node.name);
    const unmatched = nodes.filter((node) => !namesake(node)).length;
    const divisor = (unmatched && this.base.length) || 1;
    const times = (base) => unmatched + (nodes.some((node) => namesake(node) === base) && divisor);
    const used = this.base.filter(times);
    const isOne = used.length === 1 && nodes.length === 1;
    const mean = `the mean of Base's ${counted(used.length, "node")}`;
    return {
      id: BASE,
      title: isOne ? this.#title(used[0]) : nodes.length === 1 ? mean : "Base, like for like",
      parts: [used.map((node) => [node.current, times(node)])],
      divisor,
    };
  }

  #bases({ nodes }) {
    const sum = this.#sum(BASE, "Base", this.base);
    const isWhole = nodes.length === this.new.length;
    if (isWhole && nodes.length === this.base.length) return [sum];
    const alike = this.likeForLike(nodes);
    if (!isWhole) return [alike];
    const left = this.base.filter((node) => !alike.parts[0].some(([each]) => each.node === node));
    alike.note =
      `New has ${counted(nodes.length, "node")} and Base has ${this.base.length}, so each new ` +
      "node is compared with its namesake, or with the mean of Base's nodes if it has none." +
      (left.length ? ` Not counted in Base: ${left.map((node) => node.name).join(", ")}.` : "");
    return [alike, { ...sum, id: `${BASE}-sum`, title: "Base, added up" }];
  }

  #sum(id, title, nodes, at = this.at) {
    const captures = nodes.map((node) => this.captureOf(node, at));
    return { id, title, parts: [captures.map((capture) => [capture, 1])], divisor: 1 };
  }

  #title(node) {
    const side = this.data.isDiff ? `${node.isBase ? "Base" : "New"}: ` : "";
    return side + nodeTitle(node.name);
  }

  #measures(capture) {
    return !this.type.lacking.includes(capture.index);
  }
}

export function captureTitle({ number, time, node }) {
  const [date, clock] = time.split(" ");
  const isOneDay = node.captures.every((each) => each.time.startsWith(date));
  return `snapshot ${number}${time && ` (${isOneDay ? clock : time} UTC)`}`;
}

export function capturesIn(...sides) {
  return sides.flatMap((side) => side?.parts.flat() ?? []).map(([capture]) => capture);
}

/** The length that captures are scaled to so that they compare, or 0. Peers take their node's. */
export function commonLength({ alikeLengths }, subject, baseline) {
  const lengths = capturesIn(subject, baseline).map((capture) => capture.length);
  const [shortest, longest] = [Math.min(...lengths), Math.max(...lengths)];
  if (!(alikeLengths && shortest > 0 && longest > alikeLengths * shortest)) return 0;
  return baseline.id === PEERS ? lengths[0] : longest;
}
