// Unpacks one kind's data. report/html/columns.py writes it, and describes the format.

const ARRAYS = { B: Uint8Array, H: Uint16Array, I: Uint32Array, d: Float64Array };

/** The header's fields and the columns, with stacks and locations ready for indexing. */
export async function unpack(base64) {
  const bytes = await inflate(fromBase64(base64));
  const headerEnd = bytes.indexOf(0);
  const data = JSON.parse(new TextDecoder().decode(bytes.subarray(0, headerEnd)));
  let offset = headerEnd + 1;
  for (const [name, type, length] of data.columns) {
    data[name] = readColumn(bytes.subarray(offset), ARRAYS[type], length);
    offset += data[name].byteLength;
  }
  data.locationStart = starts(data.locationSize);
  data.stackStart = starts(data.stackSize);
  data.stackLocation = restorePrefixes(data);
  data.stackCount = data.stackSize.length;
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

/** Item i lies from result[i] up to result[i + 1]. */
function starts(sizes) {
  const result = new Uint32Array(sizes.length + 1);
  for (let i = 0; i < sizes.length; i++) result[i + 1] = result[i] + sizes[i];
  return result;
}

function restorePrefixes({ stackStart, stackPrefix, stackTail }) {
  const locations = new stackTail.constructor(stackStart.at(-1));
  for (let stack = 0, tail = 0, to = 0; stack < stackPrefix.length; stack++) {
    const previous = stack ? stackStart[stack - 1] : 0;
    locations.copyWithin(to, previous, previous + stackPrefix[stack]);
    to += stackPrefix[stack];
    while (to < stackStart[stack + 1]) locations[to++] = stackTail[tail++];
  }
  return locations;
}
