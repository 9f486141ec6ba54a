// The page of a real recording, against the folded text of the same samples.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { withBrowser } from "./browser.js";

const lines = readFileSync("out.folded", "utf8").trim().split("\n");
const samples = (some) => some.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);

await withBrowser(async (visitor) => {
  await visitor.open("out.html", "#search=order.py");
  const shown = parseInt((await visitor.text("#figures")).replaceAll(",", ""));
  // Folded text rounds each line.
  assert.ok(shown > 0 && Math.abs(shown - samples(lines)) <= lines.length / 2, `${shown} samples`);
  const expected = (100 * samples(lines.filter((line) => line.includes("order.py")))) / samples(lines);
  const matched = parseFloat(await visitor.text("#matched"));
  assert.ok(matched > 0 && Math.abs(matched - expected) < 2, `${matched}%, against ${expected}%`);
  assert.match(await visitor.text("#process"), /\d+ order\.py/);
  assert.ok(await visitor.page.$eval("#timeline", (it) => !it.hidden));
});
