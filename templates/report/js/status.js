// The line above the graph: the view's total, its filters, and what a reader must know of it.

import { button, byId, element } from "./dom.js";
import { amount, changeText, figure, nodeTitle, percent } from "./format.js";
import { labelChoices } from "./labels.js";
import { parsedName } from "./names.js";
import { compile } from "./patterns.js";
import { shortName } from "./places.js";
import { capturesIn, captureTitle } from "./sides.js";
import { changeView } from "./view.js";

const FILTER_TITLES = { label: "", focus: "Focus: ", ignore: "Ignore: ", hide: "Hide: " };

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

/** One for each thing that narrows or reshapes the graph and has no control in sight. */
function chips({ data, view, chosen }) {
  const chip = (text, fields) =>
    button(text, () => changeView(fields), { className: "chip", title: `Remove: ${text}` });
  const listed = (list, title) =>
    view[list].map((item) => chip(title(item), { [list]: view[list].filter((e) => e !== item) }));
  const opened = (name) => {
    const fn = data.names.indexOf(name);
    return fn < 0 ? "Libraries at the top" : `Libraries under ${parsedName(data, fn).short}`;
  };
  const root = view.rooted && chosen && shortName(data, chosen.places, chosen.place);
  return [
    ...Object.entries(FILTER_TITLES).flatMap(([list, title]) => listed(list, (e) => title + e)),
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
  const weight = now.measure((part) => part.sumOf(matches.stacks));
  const share = `${percent(weight, now.magnitude)} (${amount(weight, type.unit)})`;
  return `Matched ${share}${searchHint(scene, weight)}`;
}

function searchHint({ view, matches, tree, zoomed }, weight) {
  if (weight) return tree.heaviestStack(zoomed, matches.stacks) < 0 ? ", all outside the zoom" : "";
  const mayBeRegex = !view.regex && /[|^$\\]|\.[*+]/.test(view.search);
  return mayBeRegex && !matches.frames.includes(1) ? "; press .* for a regular expression" : "";
}

function caveats(scene) {
  const { data, view, nodes, sides, type, subject, baseline, length } = scene;
  const lacking = nodes.filter((node) => !sides.nodes.includes(node)).map((node) => node.name);
  const captures = capturesIn(subject, baseline);
  const snapshots = captures.filter((each) => each !== each.node.current && each.problem);
  const isUntimed = baseline && type.name === "cpu" && captures.some((each) => !each.length);
  return [
    view.show && view.show !== subject.id && `There is no ${nodeTitle(view.show)} in this view.`,
    !scene.tree.root.width && whyEmpty(scene),
    lacking.length && `Not counted, for lack of ${type.name}: ${lacking.join(", ")}.`,
    ...snapshots.map((each) => `${nodeTitle(each.node.name)}: ${each.problem}.`),
    baseline?.note,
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
