// Unpacks one kind's data, whose format report/html/graph_data.py describes.

// The bits of `frameFlags`.
export const INLINED = 1;
export const SHARED = 2;
export const OWN = 4;
/** In a diff, starts the ID of a node of the base. Alone, it stands for all of them. */
export const BASE_PREFIX = "base:";
const ARRAYS = { B: Uint8Array, H: Uint16Array, I: Uint32Array, d: Float64Array };

/** The header's fields and the columns, with the stacks as a table of `calls`. */
export async function unpack(base64) {
  const bytes = await inflate(fromBase64(base64));
  const headerEnd = bytes.indexOf(0);
  const data = JSON.parse(new TextDecoder().decode(bytes.subarray(0, headerEnd)));
  let offset = headerEnd + 1;
  for (const [name, type, length] of data.columns) {
    data[name] = readColumn(bytes.subarray(offset), ARRAYS[type], length);
    offset += data[name].byteLength;
  }
  describeFrames(data);
  linkCaptures(data);
  data.stackCount = data.stackSize.length;
  data.calls = callTable(data);
  return data;
}

function fromBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

async function inflate(bytes) {
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function readColumn(planes, Type, length) {
  const width = Type.BYTES_PER_ELEMENT;
  const bytes = new Uint8Array(length * width);
  for (let plane = 0, from = 0; plane < width; plane++) {
    for (let to = plane; to < bytes.length; to += width) bytes[to] = planes[from++];
  }
  return new Type(bytes.buffer);
}

/** Adds each frame's name, file and mapping, as indexes. */
function describeFrames(data) {
  const { frameFunction, functionName, functionFile, locationSize, locationMapping } = data;
  data.frameName = Uint32Array.from(frameFunction).map((fn) => functionName[fn]);
  data.frameFile = Uint32Array.from(frameFunction).map((fn) => functionFile[fn]);
  data.frameMapping = new Uint32Array(frameFunction.length);
  data.locationStart = new Uint32Array(locationSize.length + 1);
  for (let location = 0, start = 0; location < locationSize.length; location++) {
    data.frameMapping.fill(locationMapping[location], start, start + locationSize[location]);
    start += locationSize[location];
    data.locationStart[location + 1] = start;
  }
}

/** A capture's samples lie from `start` up to `end`. */
function linkCaptures(data) {
  data.captures = [];
  for (const node of data.nodes) {
    node.id = node.isBase ? BASE_PREFIX + node.name : node.name;
    const side = data.nodes.filter((other) => other.isBase === node.isBase);
    node.peers = new Set(node.peers.map((index) => side[index]));
    node.current = node.captures[node.current];
    for (const capture of node.captures) {
      const start = data.captures.at(-1)?.end ?? 0;
      const index = data.captures.push(capture) - 1;
      Object.assign(capture, { node, index, start, end: start + capture.samples });
    }
  }
  data.isDiff = data.nodes.some((node) => node.isBase);
}

// All stacks as one prefix tree. A call is a frame together with the path that leads to it.
//
// Calls are numbered in preorder, and 0 is the root, which has no frame. So those under a call lie
// from it up to `end[call]`. Stacks are in the same order, so those that pass through a call lie
// from `firstStack[call]` up to `firstStack[end[call]]`, and its weight is the sum of a range.

function callTable({ stackSize, stackPrefix, stackTail, locationStart, locationSize }) {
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
      for (let own = locationStart[location]; own < locationStart[location + 1]; own++) {
        parent[next] = call;
        frame[next] = own;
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

/** Flags each stack that has one of the flagged frames. */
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
