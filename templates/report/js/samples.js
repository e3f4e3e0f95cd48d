// Which samples count, as under --focus and --ignore. Those look at a stack's hidden frames too.

import { stacksThrough } from "./calls.js";
import { filterFrames } from "./patterns.js";

/** A flag for each sample. One with no frame left to show does not count. */
export function passingSamples(data, { leaf }, { focus, ignore }) {
  const [isFocused, isIgnored] = [focus, ignore].map((patterns) => {
    const flagged = filterFrames(data, patterns);
    return flagged && samplesThrough(data, flagged);
  });
  const passes = new Uint8Array(data.sampleStack.length);
  for (let sample = 0; sample < passes.length; sample++) {
    const isChosen = (!isFocused || isFocused(sample)) && !isIgnored?.(sample);
    passes[sample] = isChosen && leaf[data.sampleStack[sample]] ? 1 : 0;
  }
  return passes;
}

/** A flag for each list of hidden locations that has a flagged frame. */
export function hiddenThrough({ hiddenSize, hiddenLocation, locationStart }, flagged) {
  const flags = new Uint8Array(hiddenSize.length);
  for (let list = 0, at = 0; list < flags.length; list++) {
    for (const end = at + hiddenSize[list]; at < end; at++) {
      const location = hiddenLocation[at];
      for (let frame = locationStart[location]; frame < locationStart[location + 1]; frame++) {
        flags[list] |= flagged[frame];
      }
    }
  }
  return flags;
}

function samplesThrough(data, flagged) {
  const [stacks, hidden] = [stacksThrough(data.calls, flagged), hiddenThrough(data, flagged)];
  return (sample) => stacks[data.sampleStack[sample]] || hidden[data.sampleHidden[sample]];
}
