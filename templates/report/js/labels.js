// Label filters, written as for --label: key=value, or key~regex.

import { compile } from "./patterns.js";

const NODE_LABEL = "node";
const MAX_CHOICES = 500;

export function isLabelFilter(text) {
  return parseFilter(text) !== null;
}

/** The nodes that pass, and a flag for each set of labels: for every key, one of that key's filters. */
export function labelFilter(data, filters) {
  const byKey = new Map();
  for (const { key, accepts } of filters.map(parseFilter).filter(Boolean)) {
    byKey.set(key, [...(byKey.get(key) ?? []), accepts]);
  }
  const passes = (key, value) => byKey.get(key).some((accepts) => accepts(value));
  const keys = [...byKey.keys()].filter((key) => key !== NODE_LABEL);
  return {
    nodes: data.nodes.filter(({ name }) => !byKey.has(NODE_LABEL) || passes(NODE_LABEL, name)),
    labelSets: data.labelSets.map((labels) =>
      keys.every((wanted) => labels.some(([key, value]) => key === wanted && passes(key, value))),
    ),
  };
}

/** The filters to offer. Where there are too many, the keys with the fewest values come first. */
export function labelChoices(data) {
  if (!data.labelChoices) {
    const byKey = new Map();
    for (const [key, value] of data.labelSets.flat()) {
      byKey.set(key, (byKey.get(key) ?? new Set()).add(`${key}=${value}`));
    }
    const { compare } = new Intl.Collator("en", { numeric: true });
    data.labelChoices = [...byKey.values()]
      .sort((a, b) => a.size - b.size)
      .flatMap((choices) => [...choices].slice(0, MAX_CHOICES).sort(compare))
      .slice(0, MAX_CHOICES);
  }
  return data.labelChoices;
}

/** Without the spaces that typing or pasting leaves around its parts. */
export function tidyFilter(text) {
  return text.trim().replace(/\s*([=~])\s*/, "$1");
}

function parseFilter(text) {
  const [, key, operator, wanted] = text.match(/^([^=~]+)([=~])(.*)$/) ?? [];
  if (operator === "=") return { key, accepts: (value) => value === wanted };
  const pattern = operator && compile(wanted);
  return pattern ? { key, accepts: (value) => pattern.test(value) } : null;
}
