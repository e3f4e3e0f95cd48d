// Everything around the graph: tabs, the list of nodes, the toolbar and the status line.

import { all, byId, element, fillSelect } from "./dom.js";
import { amount, changeText, percent } from "./format.js";
import { isLabelFilter, labelChoices } from "./labels.js";
import { parsedName } from "./names.js";
import { showNodeTotals } from "./nodes.js";
import { matchedWeight } from "./totals.js";
import { readView } from "./view.js";

const NO_BASELINE = "none";
const RESET = { zoom: "", fn: "", search: "" };

/** `change(fields, replace)` alters the view. */
export function wireControls(change) {
  const on = (id, event, listener) => byId(id).addEventListener(event, listener);
  for (const field of ["show", "vs", "type"]) {
    on(field, "change", () => change({ [field]: byId(field).value }));
  }
  on("search", "input", () => change({ search: byId("search").value }, true));
  on("callees", "click", () => change({ callers: "", zoom: "" }));
  on("callers", "click", () => change({ callers: "1", zoom: "" }));
  on("reset", "click", () => change(RESET));
  wireLabelField(change);
  for (const row of all("tr[data-node]")) {
    row.addEventListener("click", (event) => {
      event.preventDefault();
      change({ show: row.dataset.node });
    });
  }
  addEventListener("keydown", (event) => {
    if (event.key === "Escape") change(RESET);
    if (event.key === "/" && !event.target.matches("input")) {
      event.preventDefault();
      byId("search").select();
    }
  });
}

function wireLabelField(change) {
  const field = byId("label");
  const add = () => {
    if (!field.value || !field.reportValidity()) return;
    change({ labels: [...new Set([...readView().labels, field.value])] });
    field.value = "";
  };
  field.addEventListener("input", (event) => {
    const usable = !field.value || isLabelFilter(field.value);
    field.setCustomValidity(usable ? "" : "Write key=value, or key~regex with a valid expression.");
    const pickedFromList = [undefined, "insertReplacementText"].includes(event.inputType);
    if (pickedFromList) add();
  });
  byId("label-form").addEventListener("submit", (event) => {
    event.preventDefault();
    add();
  });
}

export function showKind(kind) {
  for (const part of all("div[data-kind]")) part.hidden = part.dataset.kind !== kind;
  for (const tab of all("nav a")) tab.ariaCurrent = tab.dataset.kind === kind;
}

export function showControls(scene, change) {
  const { view } = scene;
  showChoices(scene);
  showTotal(scene);
  showNodeTotals(scene);
  byId("chips").replaceChildren(...chips(scene, change));
  byId("matched").textContent = scene.matches ? matched(scene) : "";
  byId("remark").textContent = caveats(scene).join(" ");
  if (byId("search").value !== view.search) byId("search").value = view.search;
  byId("callees").ariaPressed = !view.callers;
  byId("callers").ariaPressed = Boolean(view.callers);
  byId("reset").disabled = Object.keys(RESET).every((field) => !view[field]);
  for (const key of all(".legend .comparing")) key.hidden = !scene.baseline;
  for (const row of all("tr[data-node]")) row.ariaCurrent = row.dataset.node === scene.subject.id;
}

function showChoices({ data, subject, baseline, type }) {
  const others = data.subjects.filter((each) => each !== subject);
  const baselines = others.map((each) => [each.id, each.meanLabel ?? each.label]);
  const subjects = data.subjects.map((each) => [each.id, each.label]);
  const types = data.types.map((each) => [each.name, each.name]);
  fillSelect(byId("show"), subjects, subject.id);
  fillSelect(byId("vs"), [[NO_BASELINE, "Nothing"], ...baselines], baseline?.id ?? NO_BASELINE);
  fillSelect(byId("type"), types, type.name);
  byId("vs").disabled = !others.length;
  const choices = labelChoices(data);
  byId("label-choices").replaceChildren(...choices.map((choice) => new Option(choice)));
  byId("label").placeholder = choices.length ? "key=value, key~regex" : "node~regex";
}

function showTotal({ weights: { total, baseTotal }, type, baseline, baseTitle }) {
  const against = baseline && `, ${changeText(total, baseTotal, type.unit)} against ${baseTitle}`;
  byId("total").replaceChildren(
    element("strong", { title: total.toLocaleString("en") }, amount(total, type.unit)),
    ` ${type.name}${against ?? ""}`,
  );
}

function chips({ data, view, fn }, change) {
  const chip = (text, fields) =>
    element("button", { className: "chip", title: "Remove", onclick: () => change(fields) }, text);
  const made = view.labels.map((label) =>
    chip(label, { labels: view.labels.filter((each) => each !== label) }),
  );
  if (fn === null) return made;
  const text = `${view.callers ? "Callers" : "Callees"} of ${parsedName(data, fn).short}`;
  return [...made, chip(text, { fn: "", zoom: "" })];
}

function matched({ data, weights, matches, type }) {
  const weight = matchedWeight(data, weights.value, matches);
  return `Matched ${percent(weight, weights.magnitude)} (${amount(weight, type.unit)})`;
}

function caveats(scene) {
  const lacking = scene.type.lacking.map((source) => scene.data.nodeNames[source]).join(", ");
  return [
    !scene.tree.root.width && whyEmpty(scene),
    lacking && `Not counted, for lack of ${scene.type.name}: ${lacking}.`,
    scene.data.leftOut,
  ].filter(Boolean);
}

function whyEmpty({ data, view }) {
  if (!view.labels.length) return "There are no samples in this view.";
  const some = labelChoices(data).slice(0, 8).join(", ");
  return `No sample here has those labels. ${some ? `Some that exist: ${some}.` : ""}`;
}
