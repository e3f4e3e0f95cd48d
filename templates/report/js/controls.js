// The tabs and the toolbar: they alter the view, and show what it is.

import { all, byId, fillSelect } from "./dom.js";
import { isLabelFilter, labelChoices, tidyFilter } from "./labels.js";
import { compile } from "./patterns.js";
import { NO_BASELINE, OTHER_NODE, PEERS } from "./sides.js";
import { addToView, changeView, fragmentOf, readView, UNZOOMED } from "./view.js";

const BAD_REGEX = "This is no regular expression. Put \\ before ( [ * or + to mean that character.";
const BAD_LABEL = "Write key=value, or key~regex with a valid expression.";
const LONGEST_OPTION = 24;
const UNFILTERED = { label: [], focus: [], ignore: [], hide: [] };
const RESET = { ...UNZOOMED, ...UNFILTERED };
const FINDING_FIELDS = ["kind", "show", "vs", "place", "line"];

export function wireControls() {
  const on = (id, event, listener) => byId(id).addEventListener(event, listener);
  for (const field of ["vs", "at", "type"]) {
    on(field, "change", () => changeView({ [field]: byId(field).value }));
  }
  on("show", "change", () => showSubject(byId("show").value));
  // A new search is a step for Back, and its later letters are not.
  on("search", "input", () => changeView({ search: byId("search").value }, readView().search));
  on("reset", "click", () => changeView(RESET));
  on("more", "click", () => showOptions(byId("options").hidden));
  for (const control of all("button[data-field]")) {
    control.addEventListener("click", () => press(control.dataset));
  }
  wireFilter("label", tidyFilter, (text) => !isLabelFilter(text) && BAD_LABEL);
  for (const list of ["focus", "ignore", "hide"]) {
    wireFilter(
      list,
      (text) => text.trim(),
      (text) => !compile(text) && BAD_REGEX,
    );
  }
  for (const link of all(".finding a[href]")) {
    link.addEventListener("click", () => byId("explorer").scrollIntoView({ block: "nearest" }));
  }
  addEventListener("keydown", pressKey);
}

/** A comparison carries over from node to node. It ends at "All nodes", and does not return. */
export function showSubject(show) {
  const { vs } = readView();
  const holds = vs === NO_BASELINE || (show && vs !== OTHER_NODE + show);
  changeView({ show, vs: holds ? vs : "" });
}

/** A button with a `value` sets its field to that, and one without turns it on and off. */
function press({ field, value }) {
  const fields = { [field]: value ?? (readView()[field] ? "" : "1") };
  if (field === "callers") fields.zoom = "";
  if (field === "libraries") fields.open = [];
  changeView(fields);
}

function showOptions(isShown) {
  byId("options").hidden = !isShown;
  byId("more").setAttribute("aria-expanded", isShown);
}

/** Escape in a field clears that field alone. */
function pressKey(event) {
  const field = event.target.closest?.("input");
  if (event.key === "Escape" && field) {
    event.preventDefault();
    if (!field.value) field.blur();
    field.value = "";
    field.dispatchEvent(new InputEvent("input", { inputType: "deleteContent" }));
  } else if (event.key === "Escape") {
    changeView(UNZOOMED);
  } else if (event.key === "/" && !field) {
    event.preventDefault();
    byId("search").select();
  }
}

function wireFilter(list, tidy, complain) {
  const field = byId(list);
  const add = () => {
    if (!tidy(field.value) || !field.reportValidity()) return;
    addToView(list, tidy(field.value));
    field.value = "";
  };
  field.addEventListener("input", (event) => {
    field.setCustomValidity((tidy(field.value) && complain(tidy(field.value))) || "");
    const isPicked = field.list && [undefined, "insertReplacementText"].includes(event.inputType);
    if (isPicked) add();
  });
  field.addEventListener("keydown", (event) => event.key === "Enter" && add());
}

export function showControls(scene, kind) {
  const { view } = scene;
  showTabs(view, kind);
  showChoices(scene);
  if (byId("search").value !== view.search) byId("search").value = view.search;
  for (const control of all("button[data-field]")) {
    const { field, value } = control.dataset;
    const isPressed = value === undefined ? Boolean(view[field]) : view[field] === value;
    control.setAttribute("aria-pressed", isPressed);
  }
  byId("reset").hidden = Object.keys(RESET).every((field) => !view[field].length);
  for (const key of all(".legend .comparing")) key.hidden = !scene.baseline;
  for (const link of all(".finding a[href]")) {
    const shows = readView(link.hash);
    const isShown = FINDING_FIELDS.every((field) => shows[field] === view[field]);
    link.setAttribute("aria-current", isShown);
  }
  const isFiltered = Object.keys(UNFILTERED).some((list) => view[list].length);
  for (const note of all(".unfiltered")) note.hidden = !isFiltered;
}

/** Another tab keeps what is not particular to one kind of profile. */
function showTabs(view, kind) {
  const { show, search, regex, libraries, recursion, callers, by } = view;
  const kept = { show, search, regex, libraries, recursion, callers, by };
  if (view.vs === PEERS || view.vs.startsWith(OTHER_NODE)) kept.vs = view.vs;
  for (const part of all("div[data-kind]")) part.hidden = part.dataset.kind !== kind;
  for (const tab of all("nav a")) {
    const isShown = tab.dataset.kind === kind;
    tab.setAttribute("aria-current", isShown);
    tab.href = fragmentOf(isShown ? view : { ...kept, kind: tab.dataset.kind });
  }
}

function showChoices({ data, view, sides, subjects, subject, baselines, baseline, type }) {
  const prefix = sharedPrefix(data.nodes.map((node) => node.name));
  const options = (listed) => listed.map(({ id, title }) => [id, title.replace(prefix, "…")]);
  fillSelect(byId("show"), options(subjects), subject.id);
  const nothing = [NO_BASELINE, "nothing"];
  fillSelect(byId("vs"), [nothing, ...options(baselines)], baseline?.id ?? NO_BASELINE);
  byId("vs").closest("label").hidden = !baselines.length;

  const moments = sides.moments(subject);
  const at = view.at && subject.node ? `${sides.captureOf(subject.node).number}` : view.at;
  if (at && !moments.some(([each]) => each === at)) moments.push([at, `snapshot ${at}`]);
  fillSelect(byId("at"), [["", "the current profile"], ...moments], at);
  byId("at").closest("label").hidden = !moments.length;
  const types = data.types.map(({ name }) => [name, name]);
  fillSelect(byId("type"), types, type.name);

  const choices = labelChoices(data);
  byId("label-choices").replaceChildren(...choices.map((choice) => new Option(choice)));
  byId("label").placeholder = choices.length ? "key=value, key~regex" : "node~regex";
}

/** As much of the start that the names of pods share as must go for their ends to be seen. */
function sharedPrefix(names) {
  const excess = Math.max(...names.map((name) => name.length)) - LONGEST_OPTION;
  const prefix = excess > 0 && names[0].match(`^.{${excess},}?[-_.]`)?.[0];
  return prefix && names.every((name) => name.startsWith(prefix)) ? prefix : /(?!)/;
}
