// What the reader is looking at. It lives in the URL fragment, so that links and Back work.

const FIELDS = [
  "kind",
  "show", // a node's ID; empty for all nodes
  "at", // a snapshot: first, last or its number
  "vs", // the ID of a baseline of sides.js
  "type",
  "libraries", // set to show all frames, and not only own code
  "recursion", // set to fold it
  "callers", // set to turn the graph over
  "place", // the name of the function in the panel
  "of", // "file" or "package", where `place` is one of those
  "line",
  "under", // a caller of `place`, where the graph is to show it
  "rooted", // set to start the graph at `place`
  "zoom", // an address of tree.js, or "place"
  "search",
  "regex",
  "by",
  "sort",
];
const LISTS = ["label", "focus", "ignore", "hide", "open"];

/** With no fragment, the page opens on its first finding. */
const OPENING = document.querySelector(".findings > .finding .statement a")?.hash ?? "";

/** Each of `FIELDS` is a string, empty by default, and each of `LISTS` is a list of them. */
export function readView(hash = location.hash || OPENING) {
  const fragment = new URLSearchParams(hash.slice(1));
  return Object.fromEntries([
    ...FIELDS.map((field) => [field, fragment.get(field) ?? ""]),
    ...LISTS.map((list) => [list, fragment.getAll(list)]),
  ]);
}

/** Alters some fields. With `replace`, Back skips this step. */
export function changeView(fields, replace = false) {
  const target = fragmentOf({ ...readView(), ...fields });
  if (target === fragmentOf(readView())) return;
  if (replace) location.replace(target);
  else location.assign(target);
}

export function addToView(list, item, fields = {}) {
  changeView({ ...fields, [list]: [...new Set([...readView()[list], item])] });
}

/** Never returns a bare "#", which would scroll to the top and open the first finding. */
export function fragmentOf(view) {
  const fragment = new URLSearchParams([
    ...FIELDS.filter((field) => view[field]).map((field) => [field, view[field]]),
    ...LISTS.flatMap((list) => (view[list] ?? []).map((item) => [list, item])),
  ]);
  return `#${`${fragment}` || "kind="}`;
}

export function isFiltered(view) {
  return Object.keys(UNFILTERED).some((list) => view[list].length);
}

export const UNFILTERED = { label: [], focus: [], ignore: [], hide: [] };
export const NO_PLACE = { place: "", of: "", line: "", under: "", rooted: "" };
export const UNZOOMED = { ...NO_PLACE, zoom: "", search: "", open: [] };
