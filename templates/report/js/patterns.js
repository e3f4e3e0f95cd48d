// What the reader types to find frames. A match is a flag for each frame.

/** Null where `text` is no regular expression, as a half-typed one may be. */
export function compile(text, flags) {
  try {
    return new RegExp(text, flags);
  } catch {
    return null;
  }
}

/** A regular expression for just this text. */
export function literal(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

/** The search looks at functions' names in any case, and at their files if no name matches. */
export function searchFrames(data, text, isRegex) {
  const pattern = compile(isRegex ? text : literal(text), "i");
  const inName = data.names.map((name) => pattern?.test(name));
  if (inName.includes(true)) return flagFrames(data, (frame) => inName[data.frameName[frame]]);
  const inFile = data.files.map((file) => pattern?.test(file));
  return flagFrames(data, (frame) => inFile[data.frameFile[frame]]);
}

/** As pprof's filters: any pattern, in the name, the file or the binary. Null for no pattern. */
export function filterFrames(data, texts) {
  const patterns = texts.map((text) => compile(text)).filter(Boolean);
  if (!patterns.length) return null;
  const found = (text) => patterns.some((pattern) => pattern.test(text));
  const [inName, inFile] = [data.names.map(found), data.files.map(found)];
  const inBinary = data.mappings.map(([path]) => found(path));
  return flagFrames(
    data,
    (frame) =>
      inName[data.frameName[frame]] ||
      inFile[data.frameFile[frame]] ||
      inBinary[data.frameMapping[frame]],
  );
}

export function flagFrames(data, test) {
  const flags = new Uint8Array(data.frameName.length);
  for (let frame = 0; frame < flags.length; frame++) flags[frame] = test(frame) ? 1 : 0;
  return flags;
}
