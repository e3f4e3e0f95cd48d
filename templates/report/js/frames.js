// Which frames a view has, as under --hide and --own-code.

import { OWN } from "./data.js";
import { filterFrames, flagFrames } from "./patterns.js";
import { Weights } from "./weights.js";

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

/** A branch with no own code at all stays whole, as a garbage collector's does. */
function foldableTest({ frame, end, firstStack }, own, isOwned) {
  const owned = new Weights(isOwned);
  return (call) => !own[frame[call]] && owned.hasAny(firstStack[call], firstStack[end[call]]);
}
