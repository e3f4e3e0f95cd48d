// Sums by place, for the table and the panel. Each takes one part's weights.

/** `callOf` gives each stack's call that takes its weight, or 0 for none. */
export function sumsAt({ calls }, places, callOf, { values }) {
  const sums = new Float64Array(places.names.length);
  for (let stack = 0; stack < values.length; stack++) {
    if (callOf[stack]) sums[places.ofFrame[calls.frame[callOf[stack]]]] += values[stack];
  }
  return sums;
}

/** A place counts once in a stack, however often it recurs. A stack with no own code is whole. */
export function cumulativeSums({ calls }, frames, places, weights) {
  const sums = new Float64Array(places.names.length);
  if (!frames.isOwned.includes(0)) return addCumulative(sums, calls, places, frames.own, weights);
  addCumulative(sums, calls, places, frames.own, weights.only(frames.isOwned));
  return addCumulative(sums, calls, places, frames.shown, weights.only(frames.isOwned, 0));
}

/** Adds the weight of the stacks through each place, of the frames that are `flagged`. */
export function addCumulative(sums, calls, { ofFrame }, flagged, weights) {
  const { count, frame, end, firstStack } = calls;
  const countedUpTo = new Uint32Array(sums.length);
  for (let call = 1; call < count; call++) {
    const from = firstStack[call];
    const to = firstStack[end[call]];
    if (!weights.hasAny(from, to)) {
      call = end[call] - 1;
    } else if (flagged[frame[call]] && call >= countedUpTo[ofFrame[frame[call]]]) {
      sums[ofFrame[frame[call]]] += weights.between(from, to);
      countedUpTo[ofFrame[frame[call]]] = end[call];
    }
  }
  return sums;
}

/**
 * For each stack, the calls before and after its innermost run of the chosen place's frames. They are
 * own code, but a stack that only goes on into a library has that call as its callee.
 */
export function neighbours({ calls }, { own, shown, isOwned }, chosen) {
  const { count, parent, frame, depth, end, firstStack, ofStack } = calls;
  const callers = new Uint32Array(ofStack.length);
  const callees = new Uint32Array(ofStack.length);
  // By depth on the current path: the last chosen call, and the first own and shown ones after it.
  const [lastChosen, firstOwn, firstShown] = [[], [], []];
  for (let call = 1, within = 0; call < count; call++) {
    const at = depth[call];
    const isChosen = chosen.frames[frame[call]];
    if (isChosen) within = Math.max(within, end[call]);
    if (call >= within) continue;
    lastChosen[at] = isChosen ? call : lastChosen[at - 1];
    firstOwn[at] = isChosen ? 0 : firstOwn[at - 1] || call * own[frame[call]];
    firstShown[at] = isChosen ? 0 : firstShown[at - 1] || call * shown[frame[call]];
    const stack = firstStack[call];
    if (ofStack[stack] !== call) continue;
    const counts = isOwned[stack] ? own : shown;
    let caller = lastChosen[at];
    while (caller && (chosen.frames[frame[caller]] || !counts[frame[caller]]))
      caller = parent[caller];
    callers[stack] = caller;
    callees[stack] = firstOwn[at] || firstShown[at];
  }
  return { callers, callees };
}
