// The tables of nodes. They come with the default sample type, and follow the chosen one.

import { all } from "./dom.js";
import { amount } from "./format.js";

export function showNodeTotals({ data, type }) {
  const totals = subjectTotals(data, type);
  for (const card of all(".nodes div[data-kind]:not([hidden]) table")) {
    card.querySelector("th.number").textContent = type.name;
    const rows = [...card.querySelectorAll("tr[data-node]")];
    const size = (row) => Math.abs(totals.get(row.dataset.node) ?? 0);
    const largest = Math.max(1, ...rows.filter((row) => row.querySelector("rect")).map(size));
    for (const row of rows) {
      const total = totals.get(row.dataset.node);
      const textContent = total === null ? "–" : amount(total, type.unit);
      Object.assign(row.querySelector("data"), { value: total ?? "", textContent });
      row.querySelector("rect")?.setAttribute("width", `${(100 * size(row)) / largest}%`);
    }
  }
}

/** By subject ID; null where none of its nodes measures the type. */
function subjectTotals(data, type) {
  const { sampleSource, [type.column]: values } = data;
  const sums = new Float64Array(data.nodeNames.length);
  for (let i = 0; i < values.length; i++) sums[sampleSource[i]] += values[i];
  const total = (sources) =>
    sources.every((source) => type.lacking.includes(source))
      ? null
      : sources.reduce((sum, source) => sum + sums[source], 0);
  return new Map(data.subjects.map(({ id, sources }) => [id, total(sources)]));
}
