// Works out from a view all that the page shows. No part of the page has a state of its own.

import { stacksThrough } from "./data.js";
import {
  chooseFrames,
  flagFrames,
  hiddenThrough,
  labelFilter,
  passingSamples,
  searchFrames,
} from "./filters.js";
import { placesBy } from "./places.js";
import { AT, BASE, commonLength, NO_BASELINE, Sides } from "./sides.js";
import { ROOT, Tree } from "./tree.js";
import { captureTotals, Figures, Weights } from "./weights.js";

const FRAMES = ["hide", "libraries"];
const SAMPLES = [...FRAMES, "focus", "ignore", "type", "label"];
const WEIGHTS = [...SAMPLES, "show", "at", "vs"];
const CHOICE = [...FRAMES, "place", "of", "line", "under"];
const SEARCH = [...FRAMES, "search", "regex"];
const SHAPE = ["callers", "recursion", "rooted", "open"];
const ZOOMED_SHARE = 1 / 10; // of the width, that a zoom to a place gives it at least

/** Each step names the fields that it depends on, and is kept from `previous` if they are equal. */
export function makeScene(data, view, previous) {
  const scene = { data, view, steps: {} };
  const step = (name, fields, make) => {
    const key = JSON.stringify(fields.map((field) => view[field]));
    const old = previous?.data === data && previous.steps[name];
    scene.steps[name] = old?.key === key ? old : { key, made: make(scene) };
    Object.assign(scene, scene.steps[name].made);
  };
  step("frames", FRAMES, () => ({ frames: chooseFrames(data, view) }));
  step("samples", SAMPLES, chooseSamples);
  step("sides", WEIGHTS, chooseSides);
  step("weights", WEIGHTS, weigh);
  step("chosen", CHOICE, () => ({ chosen: chosenPlace(scene) }));
  step("matches", SEARCH, () => ({ matches: searchMatches(scene) }));
  step("tree", [...WEIGHTS, ...CHOICE, ...SEARCH, ...SHAPE], () => ({ tree: makeTree(scene) }));
  step("onChosen", [...WEIGHTS, ...CHOICE], ({ chosen, widths }) => ({
    onChosen: chosen && widths.only(chosen.through),
  }));
  scene.zoomed = view.zoom === "place" ? aroundPlace(scene) : scene.tree.find(view.zoom);
  return scene;
}

/** A node's weight on each side. `base` is 0 unless comparing. */
export function figuresOf({ tree, now, before }, node) {
  const sum = (part) => tree.sum(node, part);
  node.figures ??= { value: now.measure(sum), base: before?.measure(sum) ?? 0 };
  return node.figures;
}

/** The node under `within` where the flagged frames weigh most, or changed most; null for none. */
export function heaviestNode({ tree, scores }, { frames, through, sought }, within) {
  const stack = tree.heaviestStack(within, sought ?? through, scores);
  return stack < 0 ? null : tree.nodeOf(stack, frames);
}

/** A fragment may be stale or mistyped, so whatever the data lacks falls back to the default. */
function chooseSamples({ data, view, frames }) {
  const type = data.types.find((type) => type.name === view.type) ?? data.types[data.defaultType];
  const { nodes, labelSets } = labelFilter(data, view.label);
  const samples = { data, type, labelSets, pass: passingSamples(data, frames, view) };
  return { type, nodes, samples, totals: captureTotals(samples) };
}

function chooseSides({ data, view, type, nodes }) {
  const sides = new Sides(data, nodes, type, view.at);
  const subjects = sides.subjects();
  const subject = subjects.find((side) => side.id === view.show) ?? subjects[0];
  const baselines = sides.baselines(subject);
  let { vs } = view;
  if (vs.startsWith(AT) && subject.node) {
    vs = AT + sides.captureOf(subject.node, vs.slice(AT.length)).number;
  }
  const usual = vs === NO_BASELINE ? null : baselines.find((side) => side.id === BASE);
  const baseline = baselines.find((side) => side.id === vs) ?? usual ?? null;
  const length = baseline ? commonLength(data, subject, baseline) : 0;
  return { sides, subjects, subject, baselines, baseline, length };
}

/** `widths` is not 0 for any stack that either side has, and `scores` is how much it changed. */
function weigh({ samples, subject, baseline, length }) {
  const now = new Figures(samples, subject, length);
  const before = baseline && new Figures(samples, baseline, length);
  const values = now.means();
  const [widths, scores] = [values.slice(), values.slice()];
  const bases = before?.means() ?? new Float64Array(values.length);
  for (let stack = 0; stack < values.length; stack++) {
    widths[stack] = Math.max(Math.abs(values[stack]), Math.abs(bases[stack]));
    scores[stack] = Math.abs(values[stack] - bases[stack]);
  }
  return { now, before, widths: new Weights(widths), scores };
}

/**
 * `whole` flags the place's frames, and `frames` those at the view's line. All stacks `through` them
 * are flagged, but `stacks` leaves out those where the table gives a library's weight to own code.
 */
function chosenPlace({ data, view, frames }) {
  if (!view.place) return null;
  const places = placesBy(data, ["file", "package"].includes(view.of) ? view.of : "function");
  const place = places.names.indexOf(view.place);
  const whole = flagFrames(data, (frame) => frames.shown[frame] && places.ofFrame[frame] === place);
  const atLine = whole.map((flag, frame) => flag && `${data.frameLine[frame]}` === view.line);
  const line = atLine.includes(1) ? view.line : "";
  const flagged = line ? atLine : whole;
  const through = stacksThrough(data.calls, flagged);
  const ownFrames = flagged.map((flag, frame) => flag & frames.own[frame]);
  const asOwn = stacksThrough(data.calls, ownFrames);
  const stacks = through.map((flag, stack) => (frames.isOwned[stack] ? asOwn[stack] : flag));
  const chosen = { places, place, line, whole, frames: flagged, through, stacks };
  if (view.under) {
    const caller = flagFrames(data, (frame) => data.names[data.frameName[frame]] === view.under);
    chosen.sought = stacksThrough(data.calls, caller).map((flag, stack) => flag & through[stack]);
  }
  return through.includes(1) ? chosen : null;
}

function searchMatches({ data, view, frames }) {
  if (!view.search) return null;
  const found = searchFrames(data, view.search, view.regex);
  const flagged = found.map((flag, frame) => flag & frames.shown[frame]);
  const through = stacksThrough(data.calls, flagged);
  const isOnlyHidden = !through.includes(1) && hiddenThrough(data, found).includes(1);
  return { frames: flagged, through, isOnlyHidden };
}

/** What the reader looks for is never hidden in a fold. */
function makeTree({ data, view, frames, widths, now, before, chosen, matches }) {
  // In a comparison a frame is as wide as its larger side, so that code that is gone stays visible.
  const largerSide = (tree, node) => {
    const { value, base } = figuresOf({ tree, now, before }, node);
    return Math.max(Math.abs(value), Math.abs(base));
  };
  return new Tree(data, frames, widths, {
    widthOf: before && largerSide,
    callers: Boolean(view.callers),
    foldRecursion: Boolean(view.recursion),
    start: view.rooted ? chosen?.frames : null,
    kept: flagFrames(data, (frame) => chosen?.frames[frame] || matches?.frames[frame]),
    opened: new Set(view.open.map((name) => (name ? data.names.indexOf(name) : ROOT))),
  });
}

/** The outermost frame in which the chosen place is still wide. */
function aroundPlace(scene) {
  const { tree, chosen } = scene;
  const found = chosen && heaviestNode(scene, chosen, tree.root);
  let node = found ?? tree.root;
  while (node.parent && found.width >= ZOOMED_SHARE * node.parent.width) node = node.parent;
  return node;
}
