// The list of nodes, with each one's total in this view and its chart over time.

import { showSubject } from "./controls.js";
import {
  amount,
  bar,
  button,
  byId,
  changeFigure,
  cutAtStart,
  element,
  figure,
  nodeTitle,
  percent,
  refill,
  shape,
} from "./dom.js";
import { AT, capturesIn, captureTime, captureTitle, PEERS } from "./sides.js";
import { changeView, isFiltered } from "./view.js";
import { sideTotal } from "./weights.js";

const CHART_HEIGHT = 72;
const MARGIN = 5;
const MOST_DOTS = 30;

/** `through` has each capture's weight in the chosen place, if there is one. */
export function showNodes(scene, through) {
  const { data, sides, subjects, totals, type } = scene;
  const largest = Math.max(
    ...sides.nodes.map((node) => Math.abs(totals[sides.captureOf(node).index])),
  );
  const rows = subjects.map((subject, index) => {
    const { node } = subject;
    const total = sideTotal(subject, totals);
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
    const shape = node.captures[1]
      ? historyChart(scene, node, through, `chart-${index}`)
      : bar(total / largest);
    row.append(shape, ...notes(sides.captureOf(node)));
    return row;
  });
  refill(byId("node-list"), ...data.absent.map((gap) => absentRow(data, gap)), ...rows);
  byId("node-measure").textContent = type.name;
  byId("chart-help").hidden = !sides.nodes.some((node) => node.captures[1]);
}

/** Marks a node with its change in a diff, and else with the command line's verdict. */
function mark({ data, view, sides, totals, type }, subject) {
  const { node } = subject;
  if (!node || node.isBase) return null;
  if (data.isDiff) {
    const change = sideTotal(subject, totals) - sideTotal(sides.baseOf(subject), totals);
    return changeFigure(change, type.unit);
  }
  const isAsJudged = data.judgedTypes.includes(type.name) && !view.at && !isFiltered(view);
  if (!(node.isUnusual && isAsJudged)) return null;
  const compare = (event) => {
    event.stopPropagation();
    changeView({ show: node.id, vs: PEERS });
  };
  return button("stands out", compare, { className: "mark grew", title: "Compare with its peers" });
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

/** All charts share one scale. `through` has each capture's weight in the chosen place, or is null. */
export function historyChart(scene, node, through, id) {
  const { totals, type, subject, baseline } = scene;
  const captures = node.captures.filter((capture) => !type.lacking.includes(capture.index));
  const xs = positions(captures);
  const highest = totals.reduce((most, total) => Math.max(most, total), 0) || 1;
  const y = (weight) => CHART_HEIGHT - MARGIN - ((CHART_HEIGHT - 2 * MARGIN) * weight) / highest;
  const outline = (weights) =>
    captures.map((capture, i) => `${xs[i]},${y(weights[capture.index])}`);
  const area = (weights) => [`0,${y(0)}`, ...outline(weights), `100,${y(0)}`].join(" ");
  const lines = shape(
    "svg",
    { viewBox: `0 0 100 ${CHART_HEIGHT}`, preserveAspectRatio: "none" },
    shape("polygon", { class: "whole", points: area(totals) }),
    through && shape("polygon", { class: "through", points: area(through) }),
    shape("polyline", { points: outline(totals).join(" ") }),
  );

  const [shown, compared] = [subject, baseline].map((side) => capturesIn(side));
  const points = captures.map((capture, i) => {
    const role = shown.includes(capture) ? "shown" : compared.includes(capture) ? "compared" : "";
    const [left, right] = [(xs[i - 1] ?? -4) + xs[i], (xs[i + 1] ?? 104) + xs[i]].map((x) => x / 2);
    const part = through
      ? `, ${amount(through[capture.index], type.unit)} in the chosen place`
      : "";
    const weight = totals[capture.index];
    return shape(
      "g",
      { class: `${role} ${captures[MOST_DOTS] ? "dense" : ""}`, "data-number": capture.number },
      shape("title", {}, `${captureTitle(capture)}: ${amount(weight, type.unit)}${part}`),
      shape("rect", { x: `${left}%`, width: `${right - left}%`, height: "100%" }),
      shape("circle", { cx: `${xs[i]}%`, cy: y(weight), r: role ? 3.5 : 2 }),
    );
  });
  const weights = through ?? totals;
  const described = (capture) => {
    const when = captureTime(capture) || `snapshot ${capture.number}`;
    return element("span", {}, `${when}: `, figure(weights[capture.index], type.unit));
  };
  const current = scene.sides.captureOf(node);
  const slider = {
    role: "slider",
    tabindex: 0,
    "aria-label": `Snapshots of ${nodeTitle(node.name)}`,
    "aria-valuenow": current.number,
    "aria-valuetext": described(current).textContent,
  };
  const chart = shape("svg", { id, height: CHART_HEIGHT, ...slider }, lines, ...points);
  listenToChart(chart, scene, node, captures);
  const ends = [captures[0], captures.at(-1)].map(described);
  const top = element("small", { className: "top" }, amount(highest, type.unit));
  return element("div", { className: "chart" }, top, chart, element("small", {}, ...ends));
}

/** Places snapshots from 0 to 100, by time if each has its own, and else by number. */
function positions(captures) {
  const isTimed = captures.every((capture, i) => capture.seconds > (captures[i - 1]?.seconds ?? 0));
  const values = captures.map((capture) => (isTimed ? capture.seconds : capture.number));
  return values.map((value) => (100 * (value - values[0])) / (values.at(-1) - values[0] || 1));
}

/** A click or an arrow key shows a snapshot. A drag compares two, and so does Shift. */
function listenToChart(chart, { sides, view }, node, captures) {
  const show = (one, other) => {
    const vs = one === other ? "" : AT + Math.min(one, other);
    changeView({ show: node.id, at: `${Math.max(one, other)}`, vs });
  };
  chart.onkeydown = (event) => {
    const current = sides.captureOf(node);
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const compared = view.vs.startsWith(AT) && sides.captureOf(node, view.vs.slice(AT.length));
    const next = step && captures[captures.indexOf((event.shiftKey && compared) || current) + step];
    if (!next) return;
    event.preventDefault();
    show(next.number, event.shiftKey ? current.number : next.number);
  };
  const numberAt = ({ clientX, clientY }) => {
    const point = document.elementFromPoint(clientX, clientY)?.closest("[data-number]");
    return chart.contains(point) ? Number(point.dataset.number) : 0;
  };
  chart.onpointerdown = (down) => {
    const first = down.shiftKey ? sides.captureOf(node).number : numberAt(down);
    let last = numberAt(down);
    chart.setPointerCapture(down.pointerId);
    chart.onpointermove = (move) => {
      last = numberAt(move) || last;
    };
    chart.onpointerup = () => first && last && show(first, last);
  };
}
