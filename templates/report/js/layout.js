// Places the tree's nodes in rows, leaving out what is under a pixel wide.

/** `rows[depth]` holds boxes `{node, x, width}` from left to right, in CSS pixels. */
export class Layout {
  constructor(tree, zoomed, width) {
    this.tree = tree;
    this.zoomed = zoomed;
    this.scale = width / zoomed.width;
    this.rows = [];
    for (let node = zoomed; node; node = node.parent) this.rows.push([{ node, x: 0, width }]);
    this.rows.reverse();
    this.complete = false;
  }

  /** Places the rows down to `depth`. */
  reach(depth) {
    while (!this.complete && this.rows.length <= depth) {
      const row = this.rows.at(-1).flatMap((box) => this.#below(box));
      this.complete = !row.length;
      if (row.length) this.rows.push(row);
    }
  }

  boxAt(x, depth) {
    return this.rows[depth]?.find((box) => x >= box.x && x < box.x + box.width) ?? null;
  }

  boxOf(node) {
    return this.rows[node?.depth]?.find((box) => box.node === node) ?? null;
  }

  #below(parent) {
    const boxes = [];
    let x = parent.x;
    for (const node of this.tree.children(parent.node)) {
      const width = node.width * this.scale;
      if (width < 1) break;
      boxes.push({ node, x, width });
      x += width;
    }
    return boxes;
  }
}
