// Steps through stacks frame by frame. Stacks hold locations, and a location holds its inlined
// frames: expanding them all at once would take several times the memory.

export const END = -1;

/** One cursor for each stack. `frame[stack]` is where it stands, or END. */
export class Walk {
  constructor(data, fromLeaf) {
    this.data = data;
    this.step = fromLeaf ? -1 : 1;
    this.position = new Int32Array(data.stackCount);
    this.frame = new Int32Array(data.stackCount);
  }

  /** Stands on the first frame, or on the first frame of `fn` where one is given. */
  start(stack, fn) {
    const { stackStart, frameFunction } = this.data;
    this.#enter(stack, this.step > 0 ? stackStart[stack] : stackStart[stack + 1] - 1);
    if (fn === null) return;
    while (this.frame[stack] !== END && frameFunction[this.frame[stack]] !== fn) {
      this.advance(stack);
    }
  }

  advance(stack) {
    const next = this.nextInLocation(stack, this.frame[stack]);
    if (next === END) this.leaveLocation(stack);
    else this.frame[stack] = next;
  }

  /** The frame after `frame` in the location where the stack stands, or END. */
  nextInLocation(stack, frame) {
    const { stackLocation, locationStart } = this.data;
    const location = stackLocation[this.position[stack]];
    const next = frame + this.step;
    return next >= locationStart[location] && next < locationStart[location + 1] ? next : END;
  }

  leaveLocation(stack) {
    this.#enter(stack, this.position[stack] + this.step);
  }

  #enter(stack, position) {
    const { stackStart, stackLocation, locationStart } = this.data;
    if (position < stackStart[stack] || position >= stackStart[stack + 1]) {
      this.frame[stack] = END;
      return;
    }
    const location = stackLocation[position];
    this.position[stack] = position;
    this.frame[stack] = this.step > 0 ? locationStart[location] : locationStart[location + 1] - 1;
  }
}
