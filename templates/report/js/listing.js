// The chosen place's lines with their cumulative weights, among their source where there is some.

import { button, cutAtStart, element, refill } from "./dom.js";
import { changeFigure, counted, figure } from "./format.js";
import { placesBy } from "./places.js";
import { addCumulative } from "./totals.js";

const FIRST_LINES = 4;
const MORE_LINES = 50;
const LINES_AROUND = 2;

/** Null where the place has no lines. */
export function lineListing(scene) {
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

/** The view's line first, then the heaviest. */
function weighedLines({ data, view, chosen, now, before }) {
  const places = placesBy(data, "line");
  const sums = (part) => {
    const zeros = new Float64Array(places.names.length);
    return addCumulative(zeros, data.calls, places, chosen.frames, part.only(chosen.stacks));
  };
  const [values, bases] = [now, before].map((side) => side?.measureEach(sums));
  const lines = [];
  for (let place = 0; place < values.length; place++) {
    const frame = places.frames[place];
    if (!chosen.frames[frame]) continue;
    const [value, base, number] = [values[place], bases?.[place], data.frameLine[frame]];
    if (!number || !(value || base)) continue;
    const size = Math.max(Math.abs(value), Math.abs(base ?? 0));
    const isChosen = `${number}` === view.line;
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
  const indent = Math.min(...indents.filter((each) => each >= 0));
  const row = (number, line) => {
    const isGap = number in texts && !numbers.has(number - 1);
    const change = line?.base !== undefined && changeFigure(line.value - line.base, type.unit);
    const made = element(
      "li",
      { className: `${line ? "hot" : ""} ${isGap ? "after-gap" : ""}` },
      element("span", { className: "number" }, number in texts ? `${number}` : `line ${number}`),
      element("code", {}, texts[number]?.slice(indent)),
      line && element("span", { className: "weight" }, change, figure(line.value, type.unit)),
    );
    made.setAttribute("aria-current", Boolean(line?.isChosen));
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
