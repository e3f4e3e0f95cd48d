// The weights of a side's stacks, and their sums by place.

/** A weight for each stack, ready for sums over ranges of stacks. */
export class Weights {
  constructor(values) {
    const running = new Float64Array(values.length + 1);
    const filled = new Uint32Array(values.length + 1);
    for (let stack = 0; stack < values.length; stack++) {
      running[stack + 1] = running[stack] + values[stack];
      filled[stack + 1] = filled[stack] + (values[stack] ? 1 : 0);
    }
    Object.assign(this, { values, running, filled, total: running[values.length] });
  }

  between(from, to) {
    return this.running[to] - this.running[from];
  }

  hasAny(from, to) {
    return this.filled[to] > this.filled[from];
  }

  /** The sum of the flagged stacks. */
  sumOf(flags) {
    let sum = 0;
    for (let stack = 0; stack < flags.length; stack++) if (flags[stack]) sum += this.values[stack];
    return sum;
  }

  /** Keeps the weights of the stacks whose flag is `wanted`. */
  only(flags, wanted = 1) {
    const values = new Float64Array(flags.length);
    for (let i = 0; i < flags.length; i++) if (flags[i] === wanted) values[i] = this.values[i];
    return new Weights(values);
  }
}

/** One side of sides.js, weighed. Shares are of `magnitude`, where no sample counts as negative. */
export class Figures {
  /** With a `length`, every capture is scaled to it. */
  constructor(samples, { parts, divisor }, length) {
    const weighed = parts.map((part) => weighPart(samples, part, length));
    this.divisor = divisor;
    this.parts = weighed.map(({ values }) => new Weights(values));
    this.total = this.measure((part) => part.total);
    this.magnitude = median(weighed.map((part) => part.magnitude)) / divisor;
  }

  /** `sum` gives a number from one part's weights. */
  measure(sum) {
    return median(this.parts.map(sum)) / this.divisor;
  }

  /** `sums` gives an array of numbers from one part's weights. */
  measureEach(sums) {
    const tables = this.parts.map(sums);
    if (tables.length === 1 && this.divisor === 1) return tables[0];
    if (tables.length === 1) return tables[0].map((value) => value / this.divisor);
    const column = new Float64Array(tables.length);
    return tables[0].map((_, i) => {
      let filled = 0;
      for (let part = 0; part < tables.length; part++) {
        column[part] = tables[part][i];
        if (column[part]) filled++;
      }
      return 2 * filled < tables.length ? 0 : median(column) / this.divisor;
    });
  }

  /** Returns each stack's mean over the parts. Unlike medians, means add up. */
  means() {
    const means = new Float64Array(this.parts[0].values.length);
    const divisor = this.parts.length * this.divisor;
    for (const { values } of this.parts) {
      for (let stack = 0; stack < means.length; stack++) means[stack] += values[stack] / divisor;
    }
    return means;
  }
}

function median(values) {
  const sorted = Float64Array.from(values).sort();
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** `samples` says which count: those that `pass`, and whose label set is flagged. */
function weighPart({ data, type, labelSets, pass }, part, length) {
  const { sampleLabels, sampleStack, [type.column]: column } = data;
  const values = new Float64Array(data.stackCount);
  let magnitude = 0;
  for (const capture of part) {
    const factor = length && capture.length ? length / capture.length : 1;
    // Each remainder is carried on, so that scaled weights are whole and their total is right.
    for (let sample = capture.start, exact = 0, rounded = 0; sample < capture.end; sample++) {
      if (!labelSets[sampleLabels[sample]]) continue;
      exact += column[sample];
      const value = factor === 1 ? column[sample] : Math.round(exact * factor) - rounded;
      rounded += value;
      if (!pass[sample]) continue;
      values[sampleStack[sample]] += value;
      magnitude += Math.abs(value);
    }
  }
  return { values, magnitude };
}

/** Returns each capture's unscaled total. With `through`, only flagged stacks count. */
export function captureTotals({ data, type, labelSets, pass }, through) {
  const { sampleLabels, sampleStack, [type.column]: column } = data;
  return data.captures.map(({ start, end }) => {
    let total = 0;
    for (let sample = start; sample < end; sample++) {
      if (!pass[sample] || !labelSets[sampleLabels[sample]]) continue;
      if (!through || through[sampleStack[sample]]) total += column[sample];
    }
    return total;
  });
}

/** Adds up a one-part side from `captureTotals`, which costs far less than its `Figures`. */
export function sideTotal({ parts: [captures], divisor }, totals) {
  return captures.reduce((sum, capture) => sum + totals[capture.index], 0) / divisor;
}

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
