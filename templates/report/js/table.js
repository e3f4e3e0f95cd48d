// The function table. A row outlines its frames in the graph, and a click roots the graph there.

import { byId, element } from "./dom.js";
import { amount, percent, signed } from "./format.js";
import { parsedName } from "./names.js";
import { functionTotals } from "./totals.js";
import { SHARED } from "./tree.js";

const FIRST_ROWS = 20;
const MORE_ROWS = 200;

export class FunctionTable {
  constructor(change, mark) {
    this.change = change;
    this.mark = mark;
    this.table = byId("functions");
    this.limit = FIRST_ROWS;
    this.table.addEventListener("pointerleave", () => mark(null));
    this.table.addEventListener("focusout", () => mark(null));
    byId("show-more").addEventListener("click", () => {
      this.limit += MORE_ROWS;
      this.show(this.scene);
    });
  }

  show(scene) {
    if (scene.weights !== this.scene?.weights) this.columns = columns(scene);
    this.scene = scene;
    const functions = this.#sorted();
    const focused = document.activeElement.id;
    this.table.tHead.replaceChildren(element("tr", {}, ...this.columns.map(this.#heading, this)));
    this.table.tBodies[0].replaceChildren(...functions.slice(0, this.limit).map(this.#row, this));
    this.table.querySelector(`[id="${focused}"]`)?.focus({ preventScroll: true });
    const shown = Math.min(this.limit, functions.length);
    byId("function-count").textContent = `${shown} of ${functions.length.toLocaleString("en")}`;
    byId("show-more").hidden = shown === functions.length;
  }

  /** The view's `sort` is a column's key, with "-" before it for the reverse of its usual order. */
  get #order() {
    const { sort } = this.scene.view;
    const column = this.columns.find((each) => each.key === sort.replace(/^-/, ""));
    return { column: column ?? this.columns[1], reversed: Boolean(column) && sort[0] === "-" };
  }

  /** Functions are numbered in the order of their names. */
  #sorted() {
    const { data, matches } = this.scene;
    const { column, reversed } = this.#order;
    const listed = (fn) => (!matches || matches[fn]) && this.columns.some((c) => c.values?.[fn]);
    const functions = [...data.names.keys()].filter(listed);
    const { values } = column;
    const cumulative = this.columns.find((each) => each.key === "cumulative").values;
    const heavier = (by, a, b) => Math.abs(by[b]) - Math.abs(by[a]);
    if (values) functions.sort((a, b) => heavier(values, a, b) || heavier(cumulative, a, b));
    return reversed ? functions.reverse() : functions;
  }

  #heading(column) {
    const cell = element("th", { className: column.style ?? "", scope: "col" });
    if (!column.key) return element("th", { className: column.style }, column.title);
    const { column: sorted, reversed } = this.#order;
    if (column === sorted) cell.ariaSort = reversed === !column.values ? "descending" : "ascending";
    const sort = column === sorted && !reversed ? `-${column.key}` : column.key;
    const onclick = () => this.change({ sort }, true);
    cell.append(element("button", { id: `sort-${column.key}`, onclick }, column.title));
    return cell;
  }

  #row(fn) {
    const chosen = fn === this.scene.fn;
    const row = element(
      "tr",
      { ariaCurrent: chosen },
      ...this.columns.map((column) =>
        element("td", { className: column.style ?? "" }, column.cell(fn)),
      ),
    );
    row.addEventListener("pointerenter", () => this.mark(fn));
    row.addEventListener("focusin", () => this.mark(fn));
    row.addEventListener("click", () => {
      this.change({ fn: chosen ? "" : `${fn}`, zoom: "" });
      byId("graph").scrollIntoView({ block: "nearest" });
    });
    return row;
  }
}

function columns({ data, weights, baseline, type }) {
  const shared = new Set(data.frameFunction.filter((_, frame) => data.frameFlags[frame] & SHARED));
  const now = functionTotals(data, weights.value);
  const weight = (key, title, values) => ({
    key,
    title,
    values,
    style: "number",
    cell: (fn) => exactly(values[fn], amount(values[fn], type.unit)),
  });
  const name = {
    key: "name",
    title: "Function",
    cell: (fn) => nameButton(data, fn, shared.has(fn)),
  };
  const flat = weight("flat", "Flat", now.flat);
  const cumulative = weight("cumulative", "Cumulative", now.cumulative);
  if (!baseline) {
    const share = ({ values }) => ({
      title: "%",
      style: "number share",
      cell: (fn) => percent(values[fn], weights.magnitude),
    });
    return [name, flat, share(flat), cumulative, share(cumulative)];
  }
  const before = functionTotals(data, weights.base);
  const difference = ({ key, title, values }, baseValues) => {
    const changes = values.map((value, fn) => value - baseValues[fn]);
    const cell = (fn) => {
      const className = ["shrank", "", "grew"][Math.sign(changes[fn]) + 1];
      return Object.assign(exactly(changes[fn], signed(changes[fn], type.unit)), { className });
    };
    return { ...weight(`${key}-change`, `Δ ${title}`, changes), cell };
  };
  const changes = [difference(flat, before.flat), difference(cumulative, before.cumulative)];
  const optional = (column) => ({ ...column, style: "number optional" });
  return [name, ...changes, optional(flat), optional(cumulative)];
}

function exactly(value, text) {
  return element("data", { value, title: value.toLocaleString("en") }, text);
}

function nameButton(data, fn, isShared) {
  const name = data.names[fn];
  const { short } = parsedName(data, fn);
  const reason = data.reasons[fn];
  return element(
    "button",
    { id: `function-${fn}`, title: isShared ? `${name} (shared code)` : name },
    element("b", { className: reason ? "no-name" : "" }, isShared && "≡ ", short),
    element("span", { className: "muted" }, reason ?? (short !== name && name)),
  );
}
