// Sums by function: the table's columns, and the share that a search matches.

/** Flat and cumulative weight by function. A function counts once in a stack, however deep. */
export function functionTotals(data, weights) {
  const { stackStart, stackLocation, locationStart, frameFunction } = data;
  const flat = new Float64Array(data.names.length);
  const cumulative = new Float64Array(data.names.length);
  const lastSeenIn = new Int32Array(data.names.length).fill(-1);
  for (let stack = 0; stack < data.stackCount; stack++) {
    const weight = weights[stack];
    if (!weight) continue;
    let fn = -1;
    for (let i = stackStart[stack]; i < stackStart[stack + 1]; i++) {
      const end = locationStart[stackLocation[i] + 1];
      for (let frame = locationStart[stackLocation[i]]; frame < end; frame++) {
        fn = frameFunction[frame];
        if (lastSeenIn[fn] !== stack) cumulative[fn] += weight;
        lastSeenIn[fn] = stack;
      }
    }
    if (fn >= 0) flat[fn] += weight;
  }
  return { flat, cumulative };
}

/** 1 for each function that holds `text` or matches it as a regular expression, in any case. */
export function matchingFunctions(data, text) {
  const lower = text.toLowerCase();
  const pattern = compile(text, "i");
  return Uint8Array.from(
    data.names,
    (name) => name.toLowerCase().includes(lower) || pattern?.test(name),
  );
}

/** The weight of the stacks that pass through any matched function. */
export function matchedWeight(data, weights, matches) {
  const { stackStart, stackLocation, locationStart, frameFunction } = data;
  const holdsMatch = Uint8Array.from(data.locationSize, (_, location) =>
    frameFunction
      .subarray(locationStart[location], locationStart[location + 1])
      .some((fn) => matches[fn]),
  );
  let sum = 0;
  for (let stack = 0; stack < data.stackCount; stack++) {
    let i = stackStart[stack];
    while (i < stackStart[stack + 1] && !holdsMatch[stackLocation[i]]) i++;
    if (i < stackStart[stack + 1]) sum += weights[stack];
  }
  return sum;
}

/** Null where `text` is no regular expression, as a C++ name or a half-typed one may be. */
export function compile(text, flags) {
  try {
    return new RegExp(text, flags);
  } catch {
    return null;
  }
}
