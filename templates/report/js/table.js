// The table of places. A row outlines its frames in the graph, and a click opens it in the panel.

import { SHARED } from "./data.js";
import { button, byId, changeFigure, cutAtStart, element, figure, percent, refill } from "./dom.js";
import { flagFrames } from "./filters.js";
import {
  choiceOf,
  GROUPINGS,
  placeLabel,
  placesBy,
  shortName,
  shortSource,
  sourceOf,
  sourceText,
} from "./places.js";
import { changeView } from "./view.js";
import { cumulativeSums, sumsAt } from "./weights.js";

const FIRST_ROWS = 20;
const MORE_ROWS = 200;
const NEGLIGIBLE = 1e-4; // of the largest, as the rounding of a sampled heap is

export class PlaceTable {
  /** `mark` outlines flagged frames in the graph. */
  constructor(mark) {
    this.mark = mark;
    this.table = byId("places");
    this.table.addEventListener("pointerleave", () => mark(null));
    this.table.addEventListener("focusout", () => mark(null));
    byId("show-more").addEventListener("click", () => {
      this.limit = this.table.tBodies[0].rows.length + MORE_ROWS;
      this.#fill();
    });
  }

  show(scene) {
    const { data, view } = scene;
    const places = placesBy(data, GROUPINGS.includes(view.by) ? view.by : GROUPINGS[0]);
    if (scene.now !== this.scene?.now || places !== this.places) {
      this.columns = tableColumns(scene, places);
      this.limit = 0;
    }
    Object.assign(this, { scene, places });
    this.#fill();
  }

  #fill() {
    const listed = this.#sorted();
    // At first, rows with next to no weight in the sorted column, as mere callers, are left out.
    const { values } = this.#order.column;
    const { matches, view } = this.scene;
    const least =
      values && NEGLIGIBLE * values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
    const isWanted = (place) =>
      Math.abs(values[place]) > least || this.places.names[place] === view.place;
    const weighty = values && !matches ? listed.filter(isWanted) : [];
    const first = (weighty.length ? weighty : listed).slice(0, FIRST_ROWS);
    const shown = this.limit ? listed.slice(0, this.limit) : first;
    refill(this.table.tHead, element("tr", {}, ...this.columns.map(this.#heading, this)));
    refill(this.table.tBodies[0], ...shown.map(this.#row, this));
    byId("place-count").textContent = `${shown.length} of ${listed.length.toLocaleString("en")}`;
    byId("show-more").hidden = shown.length === listed.length;
    byId("no-places").hidden = Boolean(listed.length || view.libraries);
  }

  /** The view's `sort` is a column's key, with "-" before it for the reverse of its usual order. */
  get #order() {
    const { sort } = this.scene.view;
    const column = this.columns.find((column) => column.key === sort.replace(/^-/, ""));
    return { column: column ?? this.columns[1], reversed: Boolean(column) && sort[0] === "-" };
  }

  #sorted() {
    const { columns, places, scene } = this;
    const isMatched = new Uint8Array(places.names.length).fill(!scene.matches);
    scene.matches?.frames.forEach((flag, frame) => {
      isMatched[places.ofFrame[frame]] |= flag;
    });
    const weighed = columns.filter((column) => column.values);
    const isListed = (place) => isMatched[place] && weighed.some((column) => column.values[place]);
    const listed = [...places.names.keys()].filter(isListed);
    const { column, reversed } = this.#order;
    const { values } = column;
    const other = (column === weighed[1] ? weighed[0] : weighed[1]).values;
    const heavier = (by, a, b) => Math.abs(by[b]) - Math.abs(by[a]);
    if (values) listed.sort((a, b) => heavier(values, a, b) || heavier(other, a, b));
    return reversed ? listed.reverse() : listed;
  }

  #heading(column) {
    const cell = element("th", { className: column.style ?? "", scope: "col" }, column.title);
    if (!column.key) return cell;
    const { column: sorted, reversed } = this.#order;
    if (column === sorted) {
      cell.setAttribute("aria-sort", reversed === !column.values ? "descending" : "ascending");
    }
    const sort = column === sorted && !reversed ? `-${column.key}` : column.key;
    const id = `sort-${column.key}`;
    cell.replaceChildren(button(column.title, () => changeView({ sort }, true), { id }));
    return cell;
  }

  #row(place) {
    const { places, scene } = this;
    const { data, view } = scene;
    const choice = choiceOf(data, places, place);
    const cell = (column) => element("td", { className: column.style ?? "" }, column.cell(place));
    const row = element("tr", {}, ...this.columns.map(cell));
    const isChosen = choice.place === view.place && (!choice.line || choice.line === view.line);
    row.setAttribute("aria-current", isChosen);
    const { ofFrame } = places.by === "line" ? placesBy(data, "function") : places;
    const own = ofFrame[places.frames[place]];
    const mark = () => this.mark(flagFrames(data, (frame) => ofFrame[frame] === own));
    row.addEventListener("pointerenter", mark);
    row.addEventListener("focusin", mark);
    row.addEventListener("click", () => {
      changeView({ ...choice, zoom: "" });
      byId("explorer").scrollIntoView({ block: "nearest" });
    });
    return row;
  }
}

function tableColumns({ data, frames, now, before, type }, places) {
  const sums = (side) => [
    side.measureEach((part) => sumsAt(data, places, frames.leaf, part)),
    side.measureEach((part) => cumulativeSums(data, frames, places, part)),
  ];
  const weight = (key, title, values, cell = figure) => {
    return { key, title, values, style: "number", cell: (at) => cell(values[at], type.unit) };
  };
  const [flats, cumulatives] = sums(now);
  const name = nameColumn(data, places);
  const flat = weight("flat", "Flat", flats);
  const cumulative = weight("cumulative", "Cumulative", cumulatives);
  if (!before) {
    const share = ({ values }) => ({
      title: "%",
      style: "number share",
      cell: (place) => percent(values[place], now.magnitude),
    });
    return [name, flat, share(flat), cumulative, share(cumulative)];
  }
  const changes = sums(before).map((bases, i) => {
    const { key, title, values } = [flat, cumulative][i];
    const changed = values.map((value, place) => value - bases[place]);
    return weight(`${key}-change`, `Δ ${title}`, changed, changeFigure);
  });
  const optional = (column) => ({ ...column, style: "number optional" });
  return [name, ...changes, optional(flat), optional(cumulative)];
}

/** Returns the whole name, or the file where the short name lacks only its modules. */
function detailOf(data, places, place) {
  const [name, short] = [places.names[place], shortName(data, places, place)];
  const index = data.frameFile[places.frames[place]];
  const isElsewhere = (file, frame) => file !== index && places.ofFrame[frame] === place;
  const file = places.by === "function" && !data.frameFile.some(isElsewhere) && data.files[index];
  return file && name.endsWith(short) ? shortSource(file) : name !== short && name;
}

function nameColumn(data, places) {
  const { by } = places;
  const shared = new Set();
  if (by === "function" || by === "line") {
    data.frameFlags.forEach((flags, frame) => {
      if (flags & SHARED) shared.add(places.ofFrame[frame]);
    });
  }
  const cell = (place) => {
    const [name, frame] = [places.names[place], places.frames[place]];
    const source = by === "line" ? sourceOf(data, frame) : "";
    const whole = detailOf(data, places, place);
    const detail = data.reasons[data.frameName[frame]] ?? (shortSource(source) || whole);
    const title = [name, source, shared.has(place) && "(shared code)"].filter(Boolean).join(" ");
    return element(
      "button",
      { type: "button", id: `place-${place}`, title },
      shared.has(place) && "≡",
      placeLabel(data, places, place),
      source
        ? cutAtStart(detail, "muted")
        : detail && element("span", { className: "detail" }, detail),
      by === "line" && sourceText(data, frame),
    );
  };
  return { key: "name", title: by[0].toUpperCase() + by.slice(1), cell };
}
