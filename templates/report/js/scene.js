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
function weigh(scene) {
  const passing = labelFilter(scene.data, scene.view.labels);
  const [now, before] = [scene.subject, scene.baseline].map((side) =>
    weighSide(scene, side, passing),
  );
  return {
    value: now.sums,
    base: before.sums,
    width: now.sums.map((each, stack) => Math.abs(each) + Math.abs(before.sums[stack])),
    total: now.total,
    baseTotal: before.total,
    magnitude: now.magnitude,
    baseMagnitude: before.magnitude,
  };
}

/** Shares are of `magnitude`: the total with every sample taken as positive. */
function weighSide({ data, type, baseline }, side, passing) {
  const { sampleSource, sampleLabels, sampleStack, [type.column]: values } = data;
  const counts = (source) => passing.sources[source] && !type.lacking.includes(source);
  const sources = new Set(side?.sources.filter(counts));
  const sums = new Float64Array(data.stackCount);
  let total = 0;
  let magnitude = 0;
  for (let sample = 0; sources.size && sample < values.length; sample++) {
    if (!sources.has(sampleSource[sample]) || !passing.labelSets[sampleLabels[sample]]) continue;
    sums[sampleStack[sample]] += values[sample];
    total += values[sample];
    magnitude += Math.abs(values[sample]);
  }
  const divisor = (baseline && side.meanLabel && sources.size) || 1;
  return {
    sums: sums.map((each) => each / divisor),
    total: total / divisor,
    magnitude: magnitude / divisor,
  };
}
