// The list of nodes, with each one's total in this view and its history.

import { historyChart } from "./chart.js";
import { showSubject } from "./controls.js";
import { bar, button, byId, cutAtStart, element, refill } from "./dom.js";
import { changeFigure, figure, nodeTitle, percent } from "./format.js";
import { captureTitle, commonLength, PEERS } from "./sides.js";
import { changeView } from "./view.js";
import { sideTotal } from "./weights.js";

// A node's ratio to its peers is shown where it is this far from most of them.
const NOTABLE_RATIO = 1.5;

/** `through` has each capture's weight in the chosen place, if there is one. */
export function showNodes(scene, through) {
  const { data, sides, subjects, totals, type } = scene;
  const largest = Math.max(...sides.nodes.map((e) => Math.abs(totals[sides.captureOf(e).index])));
  const rows = subjects.map((subject, index) => {
    const { node } = subject;
    const total = sideTotal(subject, totals, 0);
    const name = button(cutAtStart(subject.title), null, { id: `node-${index}` });
    const heading = element(
      "div",
      { className: "node-line" },
      name,
      mark(scene, subject),
      figure(total, type.unit),
    );
    heading.onclick = () => showSubject(subject.id);
    const row = element("li", { className: node ? "" : "whole" }, heading);
    row.dataset.node = subject.id;
    row.setAttribute("aria-current", subject === scene.subject);
    if (!node) return row;
    const shape = node.captures[1] ? historyChart(scene, node, through) : bar(total / largest);
    row.append(shape, ...notes(sides.captureOf(node)));
    return row;
  });
  refill(byId("node-list"), ...data.absent.map((each) => absentRow(data, each)), ...rows);
  byId("node-measure").textContent = type.name;
  byId("chart-help").hidden = !sides.nodes.some((node) => node.captures[1]);
}

/** How a node differs: in a diff from its base, and elsewhere from its peers. */
function mark({ data, sides, totals, type }, subject) {
  const { node } = subject;
  if (!node || node.isBase) return null;
  const other = data.isDiff ? sides.likeForLike([node]) : sides.peersOf(node);
  if (!other) return null;
  const length = commonLength(data, subject, other);
  const [own, usual] = [subject, other].map((side) => sideTotal(side, totals, length));
  if (data.isDiff) return changeFigure(own - usual, type.unit);
  const ratio = own / usual;
  const peers = other.parts.map((part) => sideTotal({ ...other, parts: [part] }, totals, length));
  const isApart = (peer) => (ratio > 1 ? own / peer : peer / own) >= NOTABLE_RATIO;
  if (peers.length < 2 || 2 * peers.filter(isApart).length <= peers.length) return null;
  const compare = (event) => {
    event.stopPropagation();
    changeView({ show: node.id, vs: PEERS });
  };
  const text = usual ? `${ratio.toFixed(ratio < 1 ? 2 : 1)}× peers` : "peers: 0";
  const className = `ratio ${ratio > 1 ? "grew" : "shrank"}`;
  return button(text, compare, { className, title: `Compare with ${other.title}` });
}

function notes(capture) {
  const { status, named, problem, node } = capture;
  const choices = capture === node.current ? node.choices : [captureTitle(capture)];
  const share = status === "PARTIAL" && named !== null ? `${percent(named, 1)} named` : "";
  const badge = element("span", { className: "status partial" }, status);
  return [
    status === "PARTIAL" && element("small", { title: problem ?? "" }, badge, " ", share),
    ...choices.map((text) => element("small", { className: "clamped", title: text }, text)),
  ].filter(Boolean);
}

function absentRow(data, { name, isBase, reason }) {
  const status = data.isDiff ? `NOT IN ${isBase ? "BASE" : "NEW"}` : "MISSING";
  const badge = element("span", { className: "status missing" }, status);
  return element(
    "li",
    { className: "absent" },
    element("div", { className: "node-line" }, cutAtStart(nodeTitle(name)), badge),
    element("small", { className: "clamped", title: reason }, reason),
  );
}
