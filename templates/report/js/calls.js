// All stacks as one prefix tree. A call is a frame together with the path that leads to it.
//
// Calls are numbered in preorder, and 0 is the root, which has no frame. So those under a call lie
// from it up to `end[call]`. Stacks are in the same order, so those that pass through a call lie
// from `firstStack[call]` up to `firstStack[end[call]]`, and its weight is the sum of a range.

export function callTable({ stackSize, stackPrefix, stackTail, locationStart, locationSize }) {
  let count = 1;
  for (let i = 0; i < stackTail.length; i++) count += locationSize[stackTail[i]];
  const [parent, frame, depth, end, firstStack] = [0, 0, 0, 0, 1].map(
    (extra) => new Uint32Array(count + extra),
  );
  const ofStack = new Uint32Array(stackSize.length); // each stack's last call
  const path = [0]; // the call at the end of each location of the latest stack
  for (let stack = 0, tail = 0, next = 1; stack < stackSize.length; stack++) {
    let call = path[stackPrefix[stack]];
    for (let i = stackPrefix[stack]; i < stackSize[stack]; i++) {
      const location = stackTail[tail++];
      for (let each = locationStart[location]; each < locationStart[location + 1]; each++) {
        parent[next] = call;
        frame[next] = each;
        depth[next] = depth[call] + 1;
        firstStack[next] = stack;
        call = next++;
      }
      path[i + 1] = call;
    }
    ofStack[stack] = call;
  }
  firstStack[count] = stackSize.length;
  end[0] = count;
  for (let call = count - 1; call > 0; call--) {
    end[call] ||= call + 1;
    end[parent[call]] ||= end[call];
  }
  return { count, parent, frame, depth, end, firstStack, ofStack };
}

/** A flag for each stack that has one of the flagged frames. */
export function stacksThrough({ count, frame, end, firstStack, ofStack }, flagged) {
  const flags = new Uint8Array(ofStack.length);
  for (let call = 1; call < count; call++) {
    if (!flagged[frame[call]]) continue;
    flags.fill(1, firstStack[call], firstStack[end[call]]);
    call = end[call] - 1;
  }
  return flags;
}

/** A stack's calls, leaf first. */
export function callsOf({ parent, ofStack }, stack) {
  const path = [];
  for (let call = ofStack[stack]; call; call = parent[call]) path.push(call);
  return path;
}
