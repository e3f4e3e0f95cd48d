// Turns a view into what is drawn: the chosen weights, their tree, and the search's matches.

import { labelFilter } from "./labels.js";
import { matchingFunctions } from "./totals.js";
import { Tree } from "./tree.js";

/** Takes over from `previous` whatever the change of view leaves as it was. */
export function makeScene(data, view, previous) {
  const same = (...fields) =>
    previous?.data === data &&
    fields.every((field) => `${view[field]}` === `${previous.view[field]}`);
  const scene = { data, view, ...choices(data, view) };
  const sameWeights = same("show", "vs", "type", "labels");
  scene.weights = sameWeights ? previous.weights : weigh(scene);
  scene.tree =
    sameWeights && same("callers", "fn")
      ? previous.tree
      : new Tree(data, scene.weights, { callers: Boolean(view.callers), fn: scene.fn });
  scene.zoomed = scene.tree.find(view.zoom);
  if (same("search")) scene.matches = previous.matches;
  else scene.matches = view.search ? matchingFunctions(data, view.search) : null;
  return scene;
}

/** A fragment may be stale or mistyped, so whatever the data lacks falls back to the default. */
function choices(data, view) {
  const find = (id) => data.subjects.find((each) => each.id === id);
  const subject = find(view.show) ?? data.subjects[0];
  const other = find(view.vs || data.defaultBaseline);
  const baseline = other === subject ? undefined : other;
  const label = (side) => (baseline && side?.meanLabel) || side?.label;
  return {
    subject,
    baseline,
    title: label(subject),
    baseTitle: label(baseline),
    type: data.types.find((each) => each.name === view.type) ?? data.types[data.defaultType],
    fn: /^\d+$/.test(view.fn) && Number(view.fn) < data.names.length ? Number(view.fn) : null,
  };
}

/** By stack: `value`, `base` (zeros unless comparing) and the `width` to draw; and their sums. */
function weigh({ data, view, subject, baseline, type }) {
  const passes = labelFilter(data, view.labels);
  const values = data[type.column];
  const byStack = (side) => {
    const sums = new Float64Array(data.stackCount);
    const sources = new Set(side?.sources.filter((source) => !(source in type.lacking)));
    for (let sample = 0; sample < values.length; sample++) {
      if (sources.has(data.sampleSource[sample]) && passes[data.sampleLabels[sample]]) {
        sums[data.sampleStack[sample]] += values[sample];
      }
    }
    return baseline && side.meanLabel ? sums.map((each) => each / (sources.size || 1)) : sums;
  };
  const value = byStack(subject);
  const base = byStack(baseline);
  const width = value.map((each, stack) => Math.abs(each) + Math.abs(base[stack]));
  return { value, base, width, total: sum(value), baseTotal: sum(base) };
}

function sum(values) {
  return values.reduce((total, each) => total + each, 0);
}
