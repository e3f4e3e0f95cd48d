// Shows the view in the URL fragment, now and whenever it changes.

import { showControls, showKind, wireControls } from "./controls.js";
import { unpack } from "./data.js";
import { all, byId, painted } from "./dom.js";
import { Graph } from "./graph.js";
import { makeScene } from "./scene.js";
import { FunctionTable } from "./table.js";
import { readView, writeView } from "./view.js";

const packs = all("script[data-kind]");
const unpacked = new Map();
const graph = new Graph(changeView);
const table = new FunctionTable(changeView, (fn) => graph.mark(fn));
let shown = null;

function changeView(fields, replace = false) {
  writeView({ ...readView(), ...fields }, replace);
}

async function update() {
  const fragment = location.hash;
  const view = readView();
  const pack = packs.find((each) => each.dataset.kind === view.kind) ?? packs[0];
  if (!unpacked.has(pack)) unpacked.set(pack, unpack(pack.textContent));
  const data = await unpacked.get(pack);
  if (fragment !== location.hash) return;
  const scene = makeScene(data, view, shown);
  shown = scene;
  document.documentElement.classList.add("scripted");
  showKind(pack.dataset.kind);
  showControls(scene, changeView);
  graph.show(scene);
  await painted(); // the table reads every frame, and the graph should not wait for that
  if (scene !== shown) return;
  if (!document.documentElement.hasAttribute("data-drawn")) performance.mark("first-flame-graph");
  table.show(scene);
  document.documentElement.dataset.drawn = fragment;
}

/** Falls back to the static tables. */
function giveUp(error) {
  document.documentElement.classList.remove("scripted");
  for (const part of all("div[data-kind]")) part.hidden = false;
  byId("no-graph").textContent =
    `The flame graph could not be drawn (${error.message}). ` +
    "It needs the whole file, and a browser from 2023 or later.";
}

if (packs.length) {
  wireControls(changeView);
  addEventListener("hashchange", () => update().catch(giveUp));
  update().catch(giveUp);
}
