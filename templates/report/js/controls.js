// The tabs, the toolbar and the status line, which alter the view and say what it is.

import {
  all,
  amount,
  button,
  byId,
  changeText,
  element,
  figure,
  fillSelect,
  nodeTitle,
  percent,
} from "./dom.js";
import { compile, isLabelFilter, labelChoices, tidyFilter } from "./filters.js";
import { shortFunction, shortName } from "./places.js";
import { capturesIn, captureTitle, NO_BASELINE, OTHER_NODE, PEERS } from "./sides.js";
import {
  addToView,
  changeView,
  fragmentOf,
  isFiltered,
  readView,
  UNFILTERED,
  UNZOOMED,
} from "./view.js";

const BAD_REGEX = "This is no regular expression. Put \\ before ( [ * or + to mean that character.";
const BAD_LABEL = "Write key=value, or key~regex with a valid expression.";
const LONGEST_OPTION = 24;
const RESET = { ...UNZOOMED, ...UNFILTERED };
const FINDING_FIELDS = ["kind", "show", "vs", "type", "place", "line", "under"];
const FILTER_TITLES = { label: "", focus: "Focus: ", ignore: "Ignore: ", hide: "Hide: " };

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
    const isShown = FINDING_FIELDS.every((field) => shows[field] === { ...view, kind }[field]);
    link.setAttribute("aria-current", isShown);
  }
  for (const note of all(".unfiltered")) note.hidden = !isFiltered(view);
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
  if (at && !moments.some(([moment]) => moment === at)) moments.push([at, `snapshot ${at}`]);
  fillSelect(byId("at"), [["", "the current profile"], ...moments], at);
  byId("at").closest("label").hidden = !moments.length;
  const types = data.types.map(({ name }) => [name, name]);
  fillSelect(byId("type"), types, type.name);

  const choices = labelChoices(data);
  byId("label-choices").replaceChildren(...choices.map((choice) => new Option(choice)));
  byId("label").placeholder = choices.length ? "key=value, key~regex" : "node~regex";
}

/** Returns the shared start of the pods' names that must go for their ends to fit. */
function sharedPrefix(names) {
  const excess = Math.max(...names.map((name) => name.length)) - LONGEST_OPTION;
  const prefix = excess > 0 && names[0].match(`^.{${excess},}?[-_.]`)?.[0];
  return prefix && names.every((name) => name.startsWith(prefix)) ? prefix : /(?!)/;
}

export function showStatus(scene) {
  const { now, before, type, baseline } = scene;
  const against = baseline
    ? `, ${changeText(now.total, before.total, type.unit)} against ${baseline.title}`
    : "";
  const total = element("strong", {}, figure(now.total, type.unit));
  byId("total").replaceChildren(
    total,
    ` ${type.name.replace(/^goroutine$/, "goroutines")}${when(scene)}${against}`,
  );
  byId("chips").replaceChildren(...chips(scene));
  byId("matched").textContent = scene.matches ? matched(scene) : "";
  byId("remark").textContent = caveats(scene).join(" ");
}

function when({ view, sides, subject }) {
  if (!view.at || !sides.moments(subject).length) return "";
  if (subject.node) return ` in ${captureTitle(sides.captureOf(subject.node))}`;
  return ` in each node's ${Number(view.at) ? `snapshot ${view.at}` : `${view.at} snapshot`}`;
}

/** Returns a chip for each thing that narrows or reshapes the graph and has no control in sight. */
function chips({ data, view, chosen }) {
  const chip = (text, fields) =>
    button(text, () => changeView(fields), { className: "chip", title: `Remove: ${text}` });
  const listed = (list, title) =>
    view[list].map((item) =>
      chip(title(item), { [list]: view[list].filter((kept) => kept !== item) }),
    );
  const opened = (name) => {
    const fn = data.names.indexOf(name);
    return fn < 0 ? "Libraries at the top" : `Libraries under ${shortFunction(data, fn)}`;
  };
  const root = view.rooted && chosen && shortName(data, chosen.places, chosen.place);
  return [
    ...Object.entries(FILTER_TITLES).flatMap(([list, title]) =>
      listed(list, (text) => title + text),
    ),
    ...listed("open", opened),
    root && chip(`${view.callers ? "Callers" : "Callees"} of ${root}`, { rooted: "", zoom: "" }),
    view.callers && !root && chip("Callers", { callers: "", zoom: "" }),
    view.recursion && chip("Recursion folded", { recursion: "" }),
  ].filter(Boolean);
}

function matched(scene) {
  const { view, now, matches, type } = scene;
  if (view.regex && !compile(view.search)) return "Not a regular expression";
  if (matches.isOnlyHidden) return "Only in hidden frames; try Options, Focus";
  const weight = now.measure((part) => part.sumOf(matches.through));
  const share = `${percent(weight, now.magnitude)} (${amount(weight, type.unit)})`;
  return `Matched ${share}${searchHint(scene, weight)}`;
}

function searchHint({ view, matches, tree, zoomed }, weight) {
  if (weight)
    return tree.heaviestStack(zoomed, matches.through) < 0 ? ", all outside the zoom" : "";
  const mayBeRegex = !view.regex && /[|^$\\]|\.[*+]/.test(view.search);
  return mayBeRegex && !matches.frames.includes(1) ? "; press .* for a regular expression" : "";
}

function caveats(scene) {
  const { data, view, nodes, sides, type, subject, baseline, length } = scene;
  const lacking = nodes.filter((node) => !sides.nodes.includes(node)).map((node) => node.name);
  const captures = capturesIn(subject, baseline);
  const snapshots = captures.filter(
    (capture) => capture !== capture.node.current && capture.problem,
  );
  const isUntimed =
    baseline && type.name === "cpu" && captures.some((one) => one.samples && !one.length);
  return [
    view.show && view.show !== subject.id && `There is no ${nodeTitle(view.show)} in this view.`,
    !scene.tree.root.width && whyEmpty(scene),
    lacking.length && `Not counted, for lack of ${type.name}: ${lacking.join(", ")}.`,
    ...snapshots.map((capture) => `${nodeTitle(capture.node.name)}: ${capture.problem}.`),
    length &&
      `The captures differ in length, so each is scaled to ${amount(length, "nanoseconds")}.`,
    isUntimed && "A capture does not say how long it ran, so the sides may not be comparable.",
    ...data.thinnedOut,
  ].filter(Boolean);
}

function whyEmpty({ data, view }) {
  if (!view.label.length) return "There are no samples in this view.";
  const some = labelChoices(data).slice(0, 8).join(", ");
  return `No sample here has those labels. ${some ? `Some that exist: ${some}.` : ""}`;
}
