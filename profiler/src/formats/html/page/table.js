// The table of functions, and the callers and callees of the chosen one.

import { byId, dot, make } from "./dom.js";
import { amount, grouped, percent } from "./format.js";

const COLUMNS = ["self", "total", "name", "place"];
const BATCH = 100;

export class Table {
  /** @param {import("./state.js").Update} update */
  constructor(update) {
    this.update = update;
  }

  /** @param {import("./tree.js").Tree} tree @param {import("./state.js").State} state @param {Int32Array | null} hits */
  show(tree, state, hits) {
    const sort = COLUMNS.includes(state.sort) ? state.sort : "self";
    for (const column of COLUMNS) {
      const button = byId(`by-${column}`);
      const descends = (column === "self" || column === "total") !== state.reversed;
      button.parentElement?.setAttribute("aria-sort", column !== sort ? "none" : descends ? "descending" : "ascending");
      button.onclick = () => this.update({ sort: column, reversed: column === sort && !state.reversed });
    }
    const keys = functionsIn(tree, tree.totalByKey).filter((key) => !hits || hits[key]);
    keys.sort(comparison(tree, sort));
    if (state.reversed) keys.reverse();
    const chosen = tree.totalByKey[state.chosen] ? state.chosen : (keys[0] ?? -1);

    const [body, more] = [byId("functions"), byId("more")];
    const focused = document.activeElement?.closest("tbody");
    const extend = (/** @type {number} */ count) => {
      for (const key of keys.slice(body.children.length, body.children.length + count)) {
        const row = this.row(tree, key, [tree.selfByKey, tree.totalByKey]);
        row.setAttribute("aria-current", String(key === chosen));
        body.append(row);
      }
      more.hidden = body.children.length === keys.length;
      more.textContent = `Show more of the ${grouped(keys.length)}`;
    };
    const shown = Math.max(BATCH, body.children.length);
    body.replaceChildren();
    extend(shown);
    more.onclick = () => extend(5 * BATCH);
    this.showChosen(tree, chosen);

    // The row that had the focus is gone.
    const successor = focused?.querySelector("[aria-current=true]") ?? focused?.firstElementChild;
    if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
  }

  /** @param {import("./tree.js").Tree} tree @param {number} key */
  showChosen(tree, key) {
    const { kind, name, place } = tree.describe(key);
    byId("chosen").replaceChildren(...(key < 0 ? [] : [dot(kind), name, " ", make("span", "place", place)]));
    for (const side of /** @type {const} */ (["callers", "callees"])) {
      const sums = key < 0 ? new Float64Array() : tree[side](key);
      const keys = functionsIn(tree, sums).sort((a, b) => sums[b] - sums[a]);
      const rows = keys.slice(0, BATCH).map((other) => this.row(tree, other, [sums]));
      const rest = keys.length > BATCH ? `and ${grouped(keys.length - BATCH)} more` : keys.length ? "" : "none";
      byId(side).replaceChildren(...rows, ...(rest ? [make("tr", "", make("td", "place", rest))] : []));
    }
  }

  /** @param {import("./tree.js").Tree} tree @param {number} key @param {Float64Array[]} columns */
  row(tree, key, columns) {
    const { kind, name, place } = tree.describe(key);
    const cells = columns.map(({ [key]: value }) => {
      const share = make("span", "", percent(value, tree.whole));
      const cell = make("td", "amount", make("small", "", amount(value, tree.profile)), " ", share);
      cell.style.setProperty("--share", (value / tree.whole).toFixed(4));
      return cell;
    });
    const row = make("tr", "", ...cells, make("td", "", dot(kind), name), make("td", "place", place));
    row.title = `${name} ${place}`;
    row.tabIndex = 0;
    row.onclick = () => this.update({ chosen: key });
    row.onkeydown = (event) => {
      if (event.key === "Enter") row.click();
      const next = { ArrowUp: row.previousElementSibling, ArrowDown: row.nextElementSibling }[event.key];
      if (next instanceof HTMLElement) {
        next.focus();
        event.preventDefault();
      }
    };
    return row;
  }
}

/** The keys that have a value. @param {import("./tree.js").Tree} tree @param {Float64Array} sums */
function functionsIn(tree, sums) {
  return [...sums.keys()].filter((key) => sums[key] && tree.profile.frames[key].kind !== "label");
}

/** @param {import("./tree.js").Tree} tree @param {string} sort @returns {(a: number, b: number) => number} */
function comparison({ selfByKey, totalByKey, profile: { frames } }, sort) {
  if (sort === "name" || sort === "place") {
    const { compare } = new Intl.Collator("en");
    return (a, b) => compare(frames[a][sort], frames[b][sort]) || frames[a].line - frames[b].line;
  }
  const [first, second] = sort === "self" ? [selfByKey, totalByKey] : [totalByKey, selfByKey];
  return (a, b) => first[b] - first[a] || second[b] - second[a];
}
