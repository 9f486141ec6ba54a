// The boxes of the flame graph. Each makes its children when first asked: a whole inverted tree
// would be many times the size of the profile, and most of it too narrow to draw.

export class Box {
  /**
   * @param {import("./tree.js").Tree} tree
   * @param {Box | null} parent
   * @param {number} key
   */
  constructor(tree, parent, key) {
    this.tree = tree;
    this.parent = parent;
    this.key = key;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    /** @type {boolean} */
    this.inverted = parent?.inverted ?? false;
    this.value = 0;
    // The value that lies to its left.
    this.offset = 0;
    /** The nodes that its children are made of, and their values. @type {number[]} */
    this.nodes = [];
    /** @type {number[]} */
    this.values = [];
    /** @type {Box[] | null} */
    this.made = null;
  }

  /** @param {import("./tree.js").Tree} tree @param {boolean} inverted */
  static root(tree, inverted) {
    const root = new Box(tree, null, -1);
    root.inverted = inverted;
    if (!inverted) root.take(0, tree.whole);
    for (let node = 1; inverted && node < tree.size; node++) {
      if (tree.self[node]) root.follow(node, tree.self[node]);
    }
    root.value = tree.whole;
    return root;
  }

  /** @param {number} node @param {number} value */
  follow(node, value) {
    this.nodes.push(node);
    this.values.push(value);
  }

  /** Adds a node's value, and notes where its stacks go on. @param {number} node @param {number} value */
  take(node, value) {
    const { parent, firstChild, nextSibling, total } = this.tree;
    this.value += value;
    if (!this.inverted) {
      for (let child = firstChild[node]; child; child = nextSibling[child]) this.follow(child, total[child]);
    } else if (parent[node]) {
      this.follow(parent[node], value);
    }
  }

  /** Widest first. @returns {Box[]} */
  children() {
    if (this.made) return this.made;
    /** @type {Map<number, Box>} */
    const byKey = new Map();
    this.nodes.forEach((node, i) => {
      const key = this.tree.key[node];
      let box = byKey.get(key);
      if (!box) byKey.set(key, (box = new Box(this.tree, this, key)));
      box.take(node, this.values[i]);
    });
    this.made = [...byKey.values()].sort((a, b) => b.value - a.value || a.key - b.key);
    let offset = this.offset;
    for (const box of this.made) {
      box.offset = offset;
      offset += box.value;
    }
    this.nodes = [];
    this.values = [];
    return this.made;
  }

  /** The boxes from the root to this one. */
  lineage() {
    const boxes = [];
    for (let box = /** @type {Box | null} */ (this); box; box = box.parent) boxes.push(box);
    return boxes.reverse();
  }

  path() {
    return this.lineage().slice(1).map((box) => box.key).join(".");
  }

  /** The box at a path, or as far along it as the filters have left. @param {string} path */
  find(path) {
    let box = /** @type {Box} */ (this);
    for (const key of path.split(".")) {
      const child = box.children().find((it) => String(it.key) === key);
      if (!child) break;
      box = child;
    }
    return box;
  }
}
