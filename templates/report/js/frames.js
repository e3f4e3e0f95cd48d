// Which frames and stacks a view has, as under --focus, --ignore, --hide and --own-code.

import { stacksThrough } from "./calls.js";
import { OWN } from "./data.js";
import { filterFrames, flagFrames } from "./patterns.js";

/**
 * By frame: `shown` unless hidden, and `own` if it is also to stand for the libraries that it calls.
 * By stack: whether it `passes`, whether it `isOwned`, and the `leaf` that has its flat weight.
 * By call: `foldable` for a library's frame above or below own code.
 */
export function chooseFrames(data, { focus, ignore, hide, libraries }) {
  const { calls, frameFlags } = data;
  const hidden = filterFrames(data, hide);
  const shown = flagFrames(data, (frame) => !hidden?.[frame]);
  const own = flagFrames(data, (frame) => shown[frame] && (libraries || frameFlags[frame] & OWN));
  const [lastShown, lastOwn] = [shown, own].map((flags) => innermost(calls, flags));
  const leaf = calls.ofStack.map((call) => lastOwn[call] || lastShown[call]);
  const isOwned = Uint8Array.from(calls.ofStack, (call) => lastOwn[call] > 0);

  const [focused, ignored] = [focus, ignore].map((patterns) => {
    const flagged = filterFrames(data, patterns);
    return flagged && stacksThrough(calls, flagged);
  });
  const passes = isOwned.map(
    (_, stack) => leaf[stack] > 0 && (!focused || focused[stack]) && !ignored?.[stack],
  );
  return { shown, own, leaf, isOwned, passes, foldable: foldableCalls(calls, own, isOwned) };
}

/** For each call, the nearest flagged one on its path, itself included; else the root. */
function innermost({ count, parent, frame }, flagged) {
  const nearest = new Uint32Array(count);
  for (let call = 1; call < count; call++) {
    nearest[call] = flagged[frame[call]] ? call : nearest[parent[call]];
  }
  return nearest;
}

/** A branch with no own code at all stays whole, as a garbage collector's does. */
function foldableCalls({ count, frame, end, firstStack }, own, isOwned) {
  const ownedBefore = new Uint32Array(isOwned.length + 1);
  for (let i = 0; i < isOwned.length; i++) ownedBefore[i + 1] = ownedBefore[i] + isOwned[i];
  const foldable = new Uint8Array(count);
  for (let call = 1; call < count; call++) {
    const isOnOwnedStack = ownedBefore[firstStack[end[call]]] > ownedBefore[firstStack[call]];
    foldable[call] = isOnOwnedStack && !own[frame[call]] ? 1 : 0;
  }
  return foldable;
}
