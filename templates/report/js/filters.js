// Decides which frames and samples a view has, as the options of `top` do.

import { OWN, stacksThrough } from "./data.js";
import { Weights } from "./weights.js";

const NODE_LABEL = "node";
const MAX_CHOICES = 500;

/** Returns null where `text` is no regular expression, as a half-typed one may be. */
export function compile(text, flags) {
  try {
    return new RegExp(text, flags);
  } catch {
    return null;
  }
}

/** A regular expression for just this text. */
export function literal(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

/** Looks in any case at the functions' whole and shortened names, and failing that at `file:line`. */
export function searchFrames(data, text, isRegex) {
  const pattern = compile(isRegex ? text : literal(text.trim()), "i");
  const found = (spelling) => pattern?.test(spelling);
  const inName = data.names.map((name, fn) => found(name) || found(data.nameParts[fn].join("")));
  if (inName.includes(true)) return flagFrames(data, (frame) => inName[data.frameName[frame]]);
  const [, file, line] = text.trim().match(/^(.+):(\d+)$/) ?? [];
  const inPath = line ? compile(`${isRegex ? file : literal(file)}$`, "i") : pattern;
  const inFile = data.files.map((path) => inPath?.test(path));
  const isAtLine = (frame) => !line || data.frameLine[frame] === Number(line);
  return flagFrames(data, (frame) => inFile[data.frameFile[frame]] && isAtLine(frame));
}

/** Flags the frames whose name, file or binary matches, as pprof does. Null for no pattern. */
function filterFrames(data, texts) {
  const patterns = texts.map((text) => compile(text)).filter(Boolean);
  if (!patterns.length) return null;
  const found = (text) => patterns.some((pattern) => pattern.test(text));
  const [inName, inFile] = [data.names.map(found), data.files.map(found)];
  const inBinary = data.mappings.map(([path]) => found(path));
  return flagFrames(
    data,
    (frame) =>
      inName[data.frameName[frame]] ||
      inFile[data.frameFile[frame]] ||
      inBinary[data.frameMapping[frame]],
  );
}

export function flagFrames(data, test) {
  const flags = new Uint8Array(data.frameName.length);
  for (let frame = 0; frame < flags.length; frame++) flags[frame] = test(frame) ? 1 : 0;
  return flags;
}

export function isLabelFilter(text) {
  return parseFilter(text) !== null;
}

/** Returns the nodes and flags the label sets that pass one filter of every key. */
export function labelFilter(data, filters) {
  const byKey = new Map();
  for (const { key, accepts } of filters.map(parseFilter).filter(Boolean)) {
    byKey.set(key, [...(byKey.get(key) ?? []), accepts]);
  }
  const passes = (key, value) => byKey.get(key).some((accepts) => accepts(value));
  const keys = [...byKey.keys()].filter((key) => key !== NODE_LABEL);
  return {
    nodes: data.nodes.filter(({ name }) => !byKey.has(NODE_LABEL) || passes(NODE_LABEL, name)),
    labelSets: data.labelSets.map((labels) =>
      keys.every((wanted) => labels.some(([key, value]) => key === wanted && passes(key, value))),
    ),
  };
}

/** The filters to offer. Where there are too many, the keys with the fewest values come first. */
export function labelChoices(data) {
  if (!data.labelChoices) {
    const byKey = new Map();
    for (const [key, value] of data.labelSets.flat()) {
      byKey.set(key, (byKey.get(key) ?? new Set()).add(`${key}=${value}`));
    }
    const { compare } = new Intl.Collator("en", { numeric: true });
    data.labelChoices = [...byKey.values()]
      .sort((a, b) => a.size - b.size)
      .flatMap((choices) => [...choices].slice(0, MAX_CHOICES).sort(compare))
      .slice(0, MAX_CHOICES);
  }
  return data.labelChoices;
}

/** Removes the spaces that typing or pasting leaves around its parts. */
export function tidyFilter(text) {
  return text.trim().replace(/\s*([=~])\s*/, "$1");
}

function parseFilter(text) {
  const [, key, operator, wanted] = text.match(/^([^=~]+)([=~])(.*)$/) ?? [];
  if (operator === "=") return { key, accepts: (value) => value === wanted };
  const pattern = operator && compile(wanted);
  return pattern ? { key, accepts: (value) => pattern.test(value) } : null;
}

/**
 * By frame: `shown` unless hidden, and `own` if it is also to stand for the libraries that it calls.
 * By stack: whether it `isOwned`, and the `leaf` that has its flat weight.
 * A call `isFoldable` if it is a library's frame above or below own code.
 */
export function chooseFrames(data, { hide, libraries }) {
  const { calls, frameFlags } = data;
  const hidden = filterFrames(data, hide);
  const shown = flagFrames(data, (frame) => !hidden?.[frame]);
  const own = flagFrames(data, (frame) => shown[frame] && (libraries || frameFlags[frame] & OWN));
  const leaf = new Uint32Array(data.stackCount);
  const isOwned = new Uint8Array(data.stackCount);
  for (let stack = 0; stack < data.stackCount; stack++) {
    const lastOwn = innermost(calls, own, calls.ofStack[stack]);
    leaf[stack] = lastOwn || innermost(calls, shown, calls.ofStack[stack]);
    isOwned[stack] = lastOwn ? 1 : 0;
  }
  return { shown, own, leaf, isOwned, isFoldable: foldableTest(calls, own, isOwned) };
}

/** The nearest flagged call on a call's path, itself included; else the root. */
function innermost({ parent, frame }, flagged, from) {
  let call = from;
  while (call && !flagged[frame[call]]) call = parent[call];
  return call;
}

/**
 * For each stack through the chosen place, the calls next to its innermost call there. As under
 * `top --callers`, recursion is passed over, and so are libraries where there is own code past them.
 */
export function neighbours({ calls, stackCount }, { shown, own }, chosen) {
  const { parent, frame, ofStack } = calls;
  const [callers, passed, callees] = [0, 0, 0].map(() => new Uint32Array(stackCount));
  for (let stack = 0; stack < stackCount; stack++) {
    if (!chosen.through[stack]) continue;
    let [call, ownCallee] = [ofStack[stack], 0];
    for (; !chosen.frames[frame[call]]; call = parent[call]) {
      if (shown[frame[call]]) callees[stack] = call;
      if (own[frame[call]]) ownCallee = call;
    }
    callees[stack] = ownCallee || callees[stack];
    while (call && chosen.whole[frame[call]]) call = parent[call];
    const direct = innermost(calls, shown, call);
    callers[stack] = innermost(calls, own, call) || direct;
    if (callers[stack] !== direct) passed[stack] = direct;
  }
  return { callers, passed, callees };
}

/** A branch with no own code at all stays whole, as a garbage collector's does. */
function foldableTest({ frame, end, firstStack }, own, isOwned) {
  const owned = new Weights(isOwned);
  return (call) => !own[frame[call]] && owned.hasAny(firstStack[call], firstStack[end[call]]);
}

/** Flags the samples that count. One with no frame left to show does not count. */
export function passingSamples(data, { leaf }, { focus, ignore }) {
  const [isFocused, isIgnored] = [focus, ignore].map((patterns) => {
    const flagged = filterFrames(data, patterns);
    return flagged && samplesThrough(data, flagged);
  });
  const passes = new Uint8Array(data.sampleStack.length);
  for (let sample = 0; sample < passes.length; sample++) {
    const isChosen = (!isFocused || isFocused(sample)) && !isIgnored?.(sample);
    passes[sample] = isChosen && leaf[data.sampleStack[sample]] ? 1 : 0;
  }
  return passes;
}

/** Flags each list of hidden locations that has a flagged frame. */
export function hiddenThrough({ hiddenSize, hiddenLocation, locationStart }, flagged) {
  const flags = new Uint8Array(hiddenSize.length);
  for (let list = 0, at = 0; list < flags.length; list++) {
    for (const end = at + hiddenSize[list]; at < end; at++) {
      const location = hiddenLocation[at];
      for (let frame = locationStart[location]; frame < locationStart[location + 1]; frame++) {
        flags[list] |= flagged[frame];
      }
    }
  }
  return flags;
}

function samplesThrough(data, flagged) {
  const [stacks, hidden] = [stacksThrough(data.calls, flagged), hiddenThrough(data, flagged)];
  return (sample) => stacks[data.sampleStack[sample]] || hidden[data.sampleHidden[sample]];
}
