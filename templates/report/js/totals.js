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
  addCumulative(sums, calls, places, frames.own, weights.only(frames.isOwned));
  addCumulative(sums, calls, places, frames.shown, weights.only(frames.isOwned, 0));
  return sums;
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

/** For each stack, the calls before and after its innermost run of the chosen place's frames. */
export function neighbours({ calls }, frames, chosen) {
  const { parent, frame, ofStack } = calls;
  const callers = new Uint32Array(ofStack.length);
  const callees = new Uint32Array(ofStack.length);
  for (let stack = 0; stack < ofStack.length; stack++) {
    if (!chosen.stacks[stack]) continue;
    const counts = frames.isOwned[stack] ? frames.own : frames.shown;
    let call = ofStack[stack];
    // The first call into a library counts too, so that the callees show where the weight goes.
    for (let inLibrary = true; !chosen.frames[frame[call]]; call = parent[call]) {
      if (counts[frame[call]]) inLibrary = false;
      else if (!(inLibrary && frames.shown[frame[call]])) continue;
      callees[stack] = call;
    }
    while (call && (chosen.frames[frame[call]] || !counts[frame[call]])) call = parent[call];
    callers[stack] = call;
  }
  return { callers, callees };
}
