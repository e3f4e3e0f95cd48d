// A node over time. A click shows a snapshot; a drag, or a click with Shift, compares two.

import { shape } from "./dom.js";
import { amount } from "./format.js";
import { AT, capturesIn, captureTitle } from "./sides.js";
import { changeView } from "./view.js";

const CHART_HEIGHT = 40;
const MARGIN = 5;
const MOST_DOTS = 30;

/** All charts share one scale. `through` has each capture's weight in the chosen place, or is null. */
export function historyChart(scene, node, through) {
  const { totals, type, subject, baseline } = scene;
  const captures = node.captures.filter((each) => !type.lacking.includes(each.index));
  const xs = positions(captures);
  const highest = totals.reduce((most, total) => Math.max(most, total), 0) || 1;
  const y = (weight) => CHART_HEIGHT - MARGIN - ((CHART_HEIGHT - 2 * MARGIN) * weight) / highest;
  const outline = (weights) => captures.map((each, i) => `${xs[i]},${y(weights[each.index])}`);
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
  const chart = shape("svg", { class: "chart", height: CHART_HEIGHT }, lines, ...points);
  listenToChart(chart, scene, node);
  return chart;
}

/** From 0 to 100: by time where every snapshot has one of its own, else by number. */
function positions(captures) {
  const isTimed = captures.every((each, i) => each.seconds > (captures[i - 1]?.seconds ?? 0));
  const values = captures.map((each) => (isTimed ? each.seconds : each.number));
  return values.map((value) => (100 * (value - values[0])) / (values.at(-1) - values[0] || 1));
}

function listenToChart(chart, { sides }, node) {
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
    chart.onpointerup = () => {
      if (!first || !last) return;
      const vs = first === last ? "" : AT + Math.min(first, last);
      changeView({ show: node.id, at: `${Math.max(first, last)}`, vs });
    };
  };
}
