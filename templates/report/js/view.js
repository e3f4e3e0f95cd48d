// What the reader is looking at. It lives in the URL fragment, so that links and Back work.

const FIELDS = ["kind", "show", "vs", "type", "callers", "fn", "zoom", "search", "sort"];

/** Every field is a string, empty by default, but `labels`, which is a list of them. */
export function readView() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  const view = Object.fromEntries(FIELDS.map((field) => [field, fragment.get(field) ?? ""]));
  return { ...view, labels: fragment.getAll("label") };
}

/** With `replace`, Back skips this step. */
export function writeView(view, replace) {
  const fragment = new URLSearchParams([
    ...FIELDS.filter((field) => view[field]).map((field) => [field, view[field]]),
    ...view.labels.map((label) => ["label", label]),
  ]);
  if (`${fragment}` === location.hash.slice(1)) return;
  // A bare "#" would scroll to the top.
  const target = `#${`${fragment}` || "kind="}`;
  if (replace) location.replace(target);
  else location.assign(target);
}
