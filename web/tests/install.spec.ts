// The packed package in a fresh project, which runs the manual's example.

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";

import { BUNDLE, expect, test, variable } from "./rig";

const PRINTED = [/^accuracy 0\.9[5-9]/, /^slope 2\.00, certified true$/, /^predicted 21\.0$/];

test("the example runs through a bundler", async ({ page }) => {
  const lines: string[] = [];
  page.on("console", (message) => message.type() === "log" && lines.push(message.text()));
  await page.goto(BUNDLE);
  await expect.poll(() => lines).toEqual(PRINTED.map((pattern) => expect.stringMatching(pattern)));
});

test("the example runs in Node.js", () => {
  const printed = execFileSync("node", ["example.js"], { cwd: variable("GRADWELL_PROJECT"), encoding: "utf8" });
  expect(printed.trim().split("\n")).toEqual(PRINTED.map((pattern) => expect.stringMatching(pattern)));
});

test("each module is under 2 MB compressed", () => {
  for (const name of ["gpu", "cpu"]) {
    const module = readFileSync(`${variable("GRADWELL_PROJECT")}/node_modules/gradwell/dist/wasm/${name}_bg.wasm`);
    expect(gzipSync(module).length).toBeLessThan(2e6);
  }
});
