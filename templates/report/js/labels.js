// Label filters, written as for --label: key=value, or key~regex.

import { compile } from "./totals.js";

const MAX_CHOICES = 500;

export function isLabelFilter(text) {
  return labelTest(text) !== null;
}

/** For each set of labels, whether it passes every filter. */
export function labelFilter(data, filters) {
  const tests = filters.map(labelTest);
  return data.labelSets.map((labels) => tests.every((test) => test && labels.some(test)));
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

function labelTest(text) {
  const [, wantedKey, operator, wanted] = text.match(/^([^=~]+)([=~])(.*)$/) ?? [];
  if (operator === "=") return ([key, value]) => key === wantedKey && value === wanted;
  const pattern = operator && compile(wanted);
  return pattern ? ([key, value]) => key === wantedKey && pattern.test(value) : null;
}
