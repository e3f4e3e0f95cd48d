// What a node of the graph is called.

import { counted } from "./format.js";
import { parsedName } from "./names.js";
import { placeName } from "./places.js";
import { BUNDLE, FOLD, ROOT } from "./tree.js";

const MOST_PACKAGES = 3;

/** Ever shorter spellings; the first is the whole name. */
export function captions(scene, node) {
  if (node.key === ROOT) return [scene.subject.title];
  if (node.key === BUNDLE) {
    const count = node.children.length;
    return [counted(count, "thin frame"), `${count.toLocaleString("en")} more`, "…"];
  }
  if (node.key !== FOLD) return parsedName(scene.data, node.key).forms;
  node.captions ??= foldCaptions(scene, node);
  return node.captions;
}

function foldCaptions({ data, tree }, node) {
  const byPackage = new Map();
  const functions = new Set();
  let longest = 0;
  tree.eachFolded(node, (frame, width, position) => {
    const name = libraryName(data, frame);
    byPackage.set(name, (byPackage.get(name) ?? 0) + width);
    functions.add(data.frameName[frame]);
    longest = Math.max(longest, position);
  });
  if (functions.size === 1) return parsedName(data, [...functions][0]).forms.slice(-2);
  const ranked = [...byPackage.keys()].sort((a, b) => byPackage.get(b) - byPackage.get(a));
  const names = ranked.slice(0, MOST_PACKAGES).join(", ") + (ranked[MOST_PACKAGES] ? ", …" : "");
  const depth = longest > 1 ? `, ${longest} deep` : "";
  return [`${names} · library code${depth}`, names, ranked[0]];
}

/** Start-up code such as `_start` has no package, and its binary is the reader's own program. */
function libraryName(data, frame) {
  const hasPackage = data.packages[data.functionPackage[data.frameFunction[frame]]];
  const name = placeName(data, "package", frame);
  return hasPackage || /\.so\b/.test(name) ? name : parsedName(data, data.frameName[frame]).short;
}
