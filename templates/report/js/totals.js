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
 * Where the chosen place is called from, and what it calls. A stack counts once for each of its
 * neighbours, however it recurs. Folded libraries are passed over, but a stack that ends in one has
 * its first call there as a callee.
 */
export function neighbours({ calls }, { shown, isFoldable }, chosen) {
  const { count, parent, frame, depth, end, firstStack, ofStack } = calls;
  const [callers, callees] = [0, 0].map(() => new Edges(chosen));
  const counts = (call) => chosen.frames[frame[call]] || (shown[frame[call]] && !isFoldable(call));
  const FOUND = -1;
  const passed = []; // by depth: the first folded call since the chosen one, or FOUND after a callee
  for (let call = 1, within = 0; call < count; call++) {
    const at = depth[call];
    const own = frame[call];
    if (chosen.frames[own]) {
      within = Math.max(within, end[call]);
      passed[at] = 0;
      let caller = parent[call];
      while (caller && !counts(caller)) caller = parent[caller];
      if (caller) callers.add(frame[caller], firstStack[call], firstStack[end[call]]);
    } else if (call < within) {
      const isCallee = passed[at - 1] !== FOUND && counts(call);
      if (isCallee) callees.add(own, firstStack[call], firstStack[end[call]]);
      passed[at] = isCallee ? FOUND : passed[at - 1] || call * shown[own];
      const stack = firstStack[call];
      if (passed[at] > 0 && ofStack[stack] === call)
        callees.add(frame[passed[at]], stack, stack + 1);
    }
  }
  return { callers, callees };
}

/** The ranges of stacks that each neighbour of a place has. They must come in order. */
class Edges {
  constructor({ places, place }) {
    Object.assign(this, { places, place, ranges: [] });
    this.countedUpTo = new Uint32Array(places.names.length);
  }

  add(frame, from, to) {
    const other = this.places.ofFrame[frame];
    if (other === this.place || to <= this.countedUpTo[other]) return;
    this.ranges.push([other, from, to]);
    this.countedUpTo[other] = to;
  }

  sums(weights) {
    const sums = new Float64Array(this.places.names.length);
    for (const [place, from, to] of this.ranges) sums[place] += weights.between(from, to);
    return sums;
  }
}
