// 100,000 distinct stacks, as they are and inverted.

import assert from "node:assert/strict";
import { withBrowser } from "./browser.js";

await withBrowser(async (visitor) => {
  await visitor.open("large.html");
  assert.equal(await visitor.colourAt(0.01, 5), "own");
  assert.equal((await visitor.rows("functions")).length, 100);
  const [hottest, share] = (await visitor.rows("functions"))[0].split(" ");
  await visitor.page.click("#more");
  assert.equal((await visitor.rows("functions")).length, 600);

  await visitor.page.focus("#flame");
  await visitor.press("i", "ArrowDown");
  const status = await visitor.text("#status");
  assert.ok(status.startsWith(`${hottest} `) && status.endsWith(` ${share}`), status);
});
