// Shows the view in the URL fragment, now and whenever it changes.

import { showControls, showStatus, wireControls } from "./controls.js";
import { unpack } from "./data.js";
import { all, byId, painted } from "./dom.js";
import { Graph } from "./graph.js";
import { showNodes } from "./nodes.js";
import { showPanel } from "./panel.js";
import { makeScene } from "./scene.js";
import { saveImage } from "./share.js";
import { PlaceTable } from "./table.js";
import { readView } from "./view.js";
import { captureTotals } from "./weights.js";

const packs = all("script[data-kind]");
const unpacked = new Map();
const graph = new Graph();
const table = new PlaceTable((flagged) => graph.mark(flagged));
let shown = null;

async function update() {
  const page = document.documentElement;
  const fragment = location.hash;
  const view = readView();
  const pack = packs.find((script) => script.dataset.kind === view.kind) ?? packs[0];
  if (!unpacked.has(pack)) unpacked.set(pack, unpack(pack.textContent));
  const data = await unpacked.get(pack);
  if (fragment !== location.hash) return;
  const scene = makeScene(data, view, shown);
  shown = scene;
  page.classList.add("scripted");
  showControls(scene, pack.dataset.kind);
  showStatus(scene);
  graph.show(scene);
  await painted(); // the rest reads every call, and the graph should not wait for that
  if (scene !== shown) return;
  if (!page.hasAttribute("data-drawn")) performance.mark("first-flame-graph");
  const through = scene.chosen && captureTotals(scene.samples, scene.chosen.stacks);
  showPanel(scene, through);
  showNodes(scene, through);
  table.show(scene);
  page.dataset.drawn = fragment;
}

/** Falls back to the static tables. */
function giveUp(error) {
  document.documentElement.classList.remove("scripted");
  for (const part of all("div[data-kind]")) part.hidden = false;
  byId("no-graph").textContent =
    `The flame graph could not be drawn (${error.message}). ` +
    "It needs the whole file, and a browser from 2023 or later.";
}

wireControls();
byId("save-image").addEventListener("click", () => saveImage(shown));
addEventListener("hashchange", () => update().catch(giveUp));
update().catch(giveUp);
