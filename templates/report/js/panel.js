// The chosen place: its callers, its lines, its callees and its weight on each node.

import { showSubject } from "./controls.js";
import { SHARED } from "./data.js";
import {
  amount,
  bar,
  button,
  byId,
  changeFigure,
  counted,
  cutAtStart,
  element,
  figure,
  percent,
  refill,
} from "./dom.js";
import { literal, neighbours } from "./filters.js";
import { SHARED_CODE } from "./graph.js";
import { historyChart } from "./nodes.js";
import { choiceOf, placeLabel, placeName, placesBy, shortName } from "./places.js";
import { copyStack } from "./share.js";
import { addToView, changeView, NO_PLACE } from "./view.js";
import { addCumulative, sideTotal, sumsAt } from "./weights.js";

const FIRST_ENTRIES = 4;
const MORE_ENTRIES = 50;
const FIRST_LINES = 4;
const MORE_LINES = 50;
const LINES_AROUND = 2;

/** `through` has each capture's weight in the place. */
export function showPanel(scene, through) {
  const { data, frames, chosen } = scene;
  byId("panel").hidden = !chosen;
  if (!chosen) return;
  const { callers, passed, callees } = neighbours(data, frames, chosen);
  refill(
    byId("panel"),
    entryList(
      "callers",
      "Called from",
      [...placeEntries(scene, callers, passed), ...noCaller(scene, callers)],
      scene,
    ),
    element("div", { className: "chosen" }, ...description(scene), lineListing(scene)),
    entryList("callees", "Calls", placeEntries(scene, callees), scene),
    history(scene, through),
    entryList("on-nodes", "On each node", nodeEntries(scene, through), scene),
    element("div", { className: "actions" }, ...actions(scene)),
  );
}

function description(scene) {
  const { data, frames, chosen, now, before, type } = scene;
  const { places, place } = chosen;
  const [name, short] = [places.names[place], shortName(data, places, place)];
  const endsHere = frames.leaf.map((call) => call && chosen.frames[data.calls.frame[call]]);
  const passedOn = now.measure((part) => part.sumOf(chosen.through) - part.sumOf(chosen.stacks));
  const toCallers = `Another ${amount(passedOn, type.unit)} counts for the own code that calls it.`;
  const row = (title, stacks) => {
    const [value, base] = [now, before].map((side) => side?.measure((part) => part.sumOf(stacks)));
    const share = element("span", { className: "muted" }, ` ${percent(value, now.magnitude)} `);
    const change = before && changeFigure(value - base, type.unit);
    const term = element("span", { className: "muted" }, title);
    return element("p", {}, term, " ", element("b", {}, figure(value, type.unit)), share, change);
  };
  const isShared = chosen.frames.some((flag, frame) => flag && data.frameFlags[frame] & SHARED);
  const reason = data.reasons[data.frameName[places.frames[place]]];
  const close = { className: "close", title: "Close" };
  return [
    element(
      "h2",
      {},
      chosen.line ? `${short}, line ${chosen.line}` : short,
      button("×", () => changeView({ ...NO_PLACE, zoom: "" }), close),
    ),
    short !== name && element("small", { className: "clamped", title: name }, name),
    element(
      "div",
      { className: "weights" },
      row("Cumulative", chosen.stacks),
      row("Flat", endsHere),
    ),
    passedOn && element("small", { id: "passed-on" }, toCallers),
    reason && element("small", { className: "reason" }, `Unnamed: ${reason}`),
    isShared && places.by === "function" && element("small", { className: "reason" }, SHARED_CODE),
  ];
}

function history(scene, through) {
  const { node } = scene.subject;
  if (!node?.captures[1]) return null;
  const title = element("h3", {}, "Over time, within the node's total");
  return element("section", { id: "history" }, title, historyChart(scene, node, through, "chart"));
}

/** `callOf` gives each stack's neighbour, and `passed` the library call that lies between. */
function placeEntries({ data, chosen: { places }, now, before, widths }, callOf, passed = []) {
  const sums = (side) => side?.measureEach((part) => sumsAt(data, places, callOf, part));
  const [values, bases] = [sums(now), sums(before)];
  const label = (place) => {
    const libraries = new Set();
    passed.forEach((call, stack) => {
      const isHere = call && places.ofFrame[data.calls.frame[callOf[stack]]] === place;
      if (!isHere || !widths.values[stack]) return;
      libraries.add(placeName(data, "package", data.calls.frame[call]));
    });
    const via = libraries.size && `via ${[...libraries].join(", ")}`;
    return [placeLabel(data, places, place), via && element("small", { className: "via" }, via)];
  };
  return [...values.keys()]
    .filter((place) => values[place] || bases?.[place])
    .map((place) => ({
      label: () => label(place),
      value: values[place],
      base: bases?.[place],
      choose: () => changeView({ ...choiceOf(data, places, place), zoom: "" }),
    }));
}

function noCaller({ chosen, now, before }, callers) {
  const roots = chosen.through.map((flag, stack) => flag && !callers[stack]);
  const [value, base] = [now, before].map((side) => side?.measure((part) => part.sumOf(roots)));
  return value || base ? [{ label: () => [cutAtStart("[no caller]")], value, base }] : [];
}

function nodeEntries({ subjects }, through) {
  const singles = subjects.filter((subject) => subject.node);
  return (singles[1] ? singles : []).map((subject) => ({
    label: () => [cutAtStart(subject.title)],
    value: sideTotal(subject, through),
    choose: () => showSubject(subject.id),
  }));
}

/** Lists the heaviest entries, and the rest on demand. Returns null for none. */
function entryList(id, title, entries, { type }) {
  if (!entries.length) return null;
  const size = ({ value, base = 0 }) => Math.max(Math.abs(value), Math.abs(base));
  entries.sort((a, b) => size(b) - size(a));
  const row = ({ label, value, base, choose }) => {
    const change = base !== undefined && changeFigure(value - base, type.unit);
    const share = bar(value / size(entries[0]));
    const cells = [...label(), share, change, figure(value, type.unit)];
    return element("button", { type: "button", className: "share-row", onclick: choose }, ...cells);
  };
  const list = element("section", { id });
  const fill = (limit) => {
    const rest = entries.length - limit;
    const more = button(counted(rest, "other"), () => fill(limit + MORE_ENTRIES), {
      className: "link",
    });
    refill(list, element("h3", {}, title), ...entries.slice(0, limit).map(row), rest > 0 && more);
  };
  fill(entries.length === FIRST_ENTRIES + 1 ? entries.length : FIRST_ENTRIES);
  return list;
}

function actions(scene) {
  const { places, place } = scene.chosen;
  const pattern = `^${literal(places.names[place])}$`;
  const root = (callers) => () => changeView({ rooted: "1", callers, zoom: "" });
  const action = (id, text, title, onclick) => button(text, onclick, { id, title });
  const filters = [
    action("focus-it", "Focus", "Count only the stacks through it", () =>
      addToView("focus", pattern),
    ),
    action("hide-it", "Hide", "Leave out its frames", () => addToView("hide", pattern, NO_PLACE)),
  ];
  return [
    action("graph-callers", "Callers", "Graph all that leads to it", root("1")),
    action("graph-callees", "Callees", "Graph all that it calls", root("")),
    ...(places.by === "package" ? [] : filters),
    action("copy-stack", "Copy stack", "Copy its heaviest stack in the zoom", (event) =>
      copyStack(scene, event.target),
    ),
  ];
}

/** Lists the chosen place's lines, among their source if there is any. */
function lineListing(scene) {
  const lines = weighedLines(scene);
  if (!lines.length) return null;
  const listing = element("div", { id: "lines" });
  const fill = (limit) => {
    const shown = lines.slice(0, limit);
    const files = [...new Set(shown.map((line) => line.file))];
    const rest = lines.length - limit;
    const more = button(counted(rest, "other line"), () => fill(limit + MORE_LINES), {
      className: "link",
    });
    const ofFile = (file) =>
      fileListing(
        scene,
        file,
        shown.filter((line) => line.file === file),
        lines,
      );
    refill(listing, ...files.flatMap(ofFile), rest > 0 && more);
  };
  fill(FIRST_LINES);
  return listing;
}

/** Returns the place's lines: the chosen one first, and then the heaviest. */
function weighedLines({ data, chosen, now, before }) {
  const places = placesBy(data, "line");
  const sums = (part) => {
    const zeros = new Float64Array(places.names.length);
    return addCumulative(zeros, data.calls, places, chosen.whole, part);
  };
  const [values, bases] = [now, before].map((side) => side?.measureEach(sums));
  const lines = [];
  for (let place = 0; place < values.length; place++) {
    const frame = places.frames[place];
    if (!chosen.whole[frame]) continue;
    const [value, base, number] = [values[place], bases?.[place], data.frameLine[frame]];
    if (!number || !(value || base)) continue;
    const size = Math.max(Math.abs(value), Math.abs(base ?? 0));
    const isChosen = `${number}` === chosen.line;
    lines.push({ file: data.frameFile[frame], number, value, base, size, isChosen });
  }
  return lines.sort((a, b) => b.isChosen - a.isChosen || b.size - a.size);
}

function fileListing({ data, type }, file, shown, lines) {
  const source = data.sources?.[file];
  const texts = source?.lines ?? {};
  const numbers = new Set(shown.map((line) => line.number));
  for (const { number } of shown) {
    for (let near = number - LINES_AROUND; near <= number + LINES_AROUND; near++) {
      if (near in texts) numbers.add(near);
    }
  }
  const indents = [...numbers].map((number) => texts[number]?.search(/\S/) ?? -1);
  const indent = Math.min(...indents.filter((column) => column >= 0));
  const row = (number, line) => {
    const title = number in texts ? `${number}` : `line ${number}`;
    const isGap = number in texts && !numbers.has(number - 1);
    const change = line?.base !== undefined && changeFigure(line.value - line.base, type.unit);
    const made = element(
      "li",
      { className: `${line ? "hot" : ""} ${isGap ? "after-gap" : ""}` },
      element(
        line ? "button" : "span",
        { className: "number", id: `line-${file}-${number}` },
        title,
      ),
      element("code", {}, texts[number]?.slice(indent)),
      line && element("span", { className: "weight" }, change, figure(line.value, type.unit)),
    );
    made.setAttribute("aria-current", Boolean(line?.isChosen));
    if (line) made.onclick = () => changeView({ line: line.isChosen ? "" : `${number}` });
    return made;
  };
  // A closure can share a line with its function, so one number may have several weights.
  const rows = [...numbers]
    .sort((a, b) => a - b)
    .flatMap((number) => {
      const weighed = lines.filter((line) => line.file === file && line.number === number);
      return (weighed.length ? weighed : [null]).map((line) => row(number, line));
    });
  const note = source ? `${source.path}: ${source.note}.` : "--source has no such file.";
  return [
    cutAtStart(data.files[file], "file"),
    element("ul", {}, ...rows),
    data.sources && element("small", {}, note),
  ];
}
