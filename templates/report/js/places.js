// What weight is added up by, as for --by: a function, a line, a file or a package.

import { cutAtStart, element } from "./dom.js";

export const GROUPINGS = ["function", "line", "file", "package"];

/** `ofFrame` gives each frame's place, and `frames` one frame of each. Places are in name order. */
export function placesBy(data, by) {
  data.places ??= {};
  data.places[by] ??= { by, ...(by === "line" ? linePlaces(data) : namedPlaces(data, by)) };
  return data.places[by];
}

function linePlaces({ names, frameName, frameFile, frameLine }) {
  const compare = (a, b) =>
    frameName[a] - frameName[b] || frameFile[a] - frameFile[b] || frameLine[a] - frameLine[b];
  const ofFrame = new Uint32Array(frameName.length);
  const frames = [];
  for (const frame of [...frameName.keys()].sort(compare)) {
    if (!frames.length || compare(frames.at(-1), frame)) frames.push(frame);
    ofFrame[frame] = frames.length - 1;
  }
  return { ofFrame, frames, names: frames.map((frame) => names[frameName[frame]]) };
}

function namedPlaces(data, by) {
  let { names, frameName: ofFrame } = data;
  if (by !== "function") {
    const byFrame = Array.from(ofFrame, (_, frame) => placeName(data, by, frame));
    names = [...new Set(byFrame)].sort();
    const indexes = new Map(names.map((name, index) => [name, index]));
    ofFrame = Uint32Array.from(byFrame, (name) => indexes.get(name));
  }
  const frames = new Uint32Array(names.length);
  for (let frame = 0; frame < ofFrame.length; frame++) frames[ofFrame[frame]] = frame;
  return { ofFrame, frames, names };
}

/** A frame's file or package. Unnamed code stands for itself. */
export function placeName(data, by, frame) {
  if (data.frameName[frame] in data.reasons) return data.names[data.frameName[frame]];
  if (by === "file") return data.files[data.frameFile[frame]] || "[no file]";
  const [, binary] = data.mappings[data.frameMapping[frame]];
  return data.packages[data.functionPackage[data.frameFunction[frame]]] || binary || "[no package]";
}

/** Returns text like `/src/cache.rs:12`, or none where the frame has no file. */
export function sourceOf(data, frame) {
  const [file, line] = [data.files[data.frameFile[frame]], data.frameLine[frame]];
  return file && line ? `${file}:${line}` : file;
}

export function shortSource(source) {
  return source.split("/").slice(-2).join("/");
}

/** A function's whole name, and then ever shorter ones, from the parts of report/shorten.py. */
export function spellings({ names, nameParts }, fn) {
  return [names[fn], ...nameParts[fn].map((_, first) => nameParts[fn].slice(first).join(""))];
}

/** The spelling for a list, such as `Row::clone`. */
export function shortFunction(data, fn) {
  return data.nameParts[fn].slice(-2).join("");
}

export function shortName(data, places, place) {
  if (places.by === "file" || places.by === "package") return shortSource(places.names[place]);
  return shortFunction(data, data.frameName[places.frames[place]]);
}

/** A place's name for a list. The end of a path stays visible, and the start of any other text. */
export function placeLabel(data, places, place) {
  const isUnnamed = data.frameName[places.frames[place]] in data.reasons;
  const label = cutAtStart(shortName(data, places, place), isUnnamed ? "no-name" : "");
  if (/ .* /.test(label.textContent)) label.style.direction = "ltr";
  return Object.assign(label, { title: places.names[place] });
}

/** The fields of the view that choose a place. A line is chosen through its function. */
export function choiceOf(data, places, place) {
  const isLine = places.by === "line";
  return {
    place: places.names[place],
    of: isLine || places.by === "function" ? "" : places.by,
    line: isLine ? `${data.frameLine[places.frames[place]]}` : "",
    under: "",
    rooted: "",
  };
}

/** The text of a frame's line as an element, where the report was made with --source. */
export function sourceText(data, frame) {
  const text = data.sources?.[data.frameFile[frame]]?.lines[data.frameLine[frame]];
  return text && element("code", { className: "source" }, text.trim());
}
