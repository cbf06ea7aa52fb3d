// The Rust library on the page's main thread, through web/wasm/examples/embedded.rs.

import { expect, test } from "./rig";

test.beforeEach(({ app }) =>
  app.evaluate(async () => {
    globalThis.embedded = await import("/embedded/embedded.js");
    await embedded.default({ module_or_path: "/embedded/embedded_bg.wasm" });
    globalThis.gpu = await embedded.Gpu.open(false);
  }),
);

for (const hasFeatures of [false, true]) {
  test(`the optimizer steps a caller's buffers, ${hasFeatures ? "with" : "without"} optional features`, async ({
    app,
  }) => {
    const moment = await app.evaluate(async (hasFeatures) => {
      const gpu = await embedded.Gpu.open(hasFeatures);
      return [...(await gpu.adam(Float32Array.of(1, -2, 30), 10))];
    }, hasFeatures);
    expect(moment).toEqual([1, -2, 30].map((gradient) => expect.closeTo(gradient * (1 - 0.9 ** 10), 4)));
  });
}

test("a network learns from a caller's buffers, and its WGSL compiles", async ({ app }) => {
  const [first, last] = await app.evaluate(async () => [...(await gpu.field(200))]);
  expect(last).toBeLessThan(first / 100);
  const messages = await app.evaluate(async () => {
    const device = await (await navigator.gpu.requestAdapter()).requestDevice();
    const { messages } = await device.createShaderModule({ code: gpu.network_wgsl() }).getCompilationInfo();
    return messages.map(({ message }) => message);
  });
  expect(messages).toEqual([]);
});

test("a caller's rule runs, and a mistake in it fails the readback", async ({ app }) => {
  expect(await app.evaluate(async () => [...(await gpu.custom_rule("2.0 * g"))])).toEqual([6]);
  expect(await app.evaluate(() => failure(gpu.custom_rule("twice(g)")))).toContain("twice");
});

test("blocking calls let the page go on inside run, even two at once, and are refused outside it", async ({ app }) => {
  expect(await app.evaluate(() => failure(gpu.digits(false)))).toContain("only inside gradwell::browser::run");
  const { accuracies, turns } = await app.evaluate(async () => {
    let turns = 0;
    setInterval(() => turns++);
    return { accuracies: await Promise.all([gpu.digits(true), gpu.digits(true)]), turns };
  });
  expect(accuracies[0]).toBeGreaterThan(0.95);
  expect(accuracies[1]).toBe(accuracies[0]);
  expect(turns).toBeGreaterThan(10);
});
