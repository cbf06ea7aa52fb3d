import { readFileSync } from "node:fs";

import { expect, test, variable } from "./rig";

test("every shader passes the browser's compiler", async ({ app }) => {
  const shaders: [string, string][] = JSON.parse(readFileSync(variable("GRADWELL_SHADERS"), "utf8"));
  expect(shaders.length).toBeGreaterThan(200);
  const complaints = await app.evaluate(async (shaders) => {
    const adapter = await navigator.gpu.requestAdapter();
    const device = await adapter.requestDevice({ requiredFeatures: ["subgroups"] });
    const found = [];
    for (const [code, label] of shaders) {
      const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
      const place = ({ lineNum }) => code.split("\n")[lineNum - 1];
      if (messages.length > 0) found.push([label, ...messages.map((each) => `${each.message}: ${place(each)}`)]);
    }
    return found;
  }, shaders);
  expect(complaints).toEqual([]);
});
