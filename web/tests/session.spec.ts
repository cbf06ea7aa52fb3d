// A session's life: its errors, its fallback, stopping, a lost device, and memory.

import { expect, loseDevice, test } from "./rig";

test("bad input is an error that names the cause, and the session goes on", async ({ app }) => {
  const found = await app.evaluate(async () => {
    const session = await gradwell.open({ device: "cpu" });
    const x = { values: [1, 2, 3, 4], columns: 2 };
    const y = ["a", "b"];
    const file = (text) => ({ file: new File([text], "t.csv") });
    const { model } = await session.solve({ x, y });
    const prices = Array.from({ length: 200 }, (_, row) => 1e5 + 137 * row);
    const jobs = [
      session.train({ x: { values: [1, NaN, 3, 4], columns: 2 }, y }),
      session.train({ x: { values: [1, null, 3, 4], columns: 2 }, y }),
      session.train({ x: { values: [1, 2, 3], columns: 2 }, y }),
      session.train({ x: [[1, 2]], y }),
      session.train({ x, y: ["a"] }),
      session.train({ x, y: [0.5, 1.25] }),
      session.train({ x: { ...x, indices: [0, -1, 0, 1], rowStarts: [0, 2, 4] }, y }),
      session.train({ x, y }, { epoch: 3 }),
      session.train({ x, y }, { hidden: [-1] }),
      session.train({ x, y }, { hidden: [1e5, 1e5] }),
      session.train({ x, y }, { lr: NaN }),
      session.train({ x, y }, { optimizer: "adamm" }),
      session.train("digits", { optimizer: "sgd", lr: 1e20 }),
      session.solve({ x, y }, { graph: { edges: [[0, 9]], strength: 1 } }),
      session.train(file("a,b,c\n1,2,x\n3,y\n4,5,z\n")),
      session.train({ ...file("a,b\n1,x\n2,y\n"), lable: "a" }),
      session.train(file("")),
      session.load(new Blob(["not a model at all"])),
      session.predict(model, { values: [1, 2, 3], columns: 3 }),
      session.predict({}, x),
      session.check(),
      session.predict(model, x, { label: "a" }),
      session.train({ x, y }, { signal: new AbortController() }),
      session.train({ x: { values: prices, columns: 1 }, y: prices }),
    ];
    const errors = await Promise.all(jobs.map(failure));
    const { labels } = await session.predict(model, x);
    session.close();
    return [...errors, labels.join(), await failure(session.predict(model, x))];
  });
  const wanted = [
    /^bad-input: .*NaN/,
    /^bad-input: x.values\[1\] is null/,
    /^bad-input: x has 3 values, which are not whole rows of 2/,
    /^bad-input: x must be an object with the fields values, columns/,
    /^bad-input: .*2 rows.* 1 /,
    /^bad-input: .*set loss: "square"/,
    /^bad-input: x.indices\[1\] is -1/,
    /^bad-input: invalid option epoch: unknown field/,
    /^bad-input: invalid option hidden\[0\]/,
    /^bad-input: .*limit/,
    /^bad-input: invalid option lr: it is NaN/,
    /^bad-input: .*adamm/,
    /^diverged: training diverged in epoch 1/,
    /^bad-input: .*9/,
    /^bad-input: t.csv, line 3: the row has 2 cells/,
    /^bad-input: .*"lable"/,
    /^bad-input: t.csv: the file is empty/,
    /^bad-input: the model: it is not a safetensors file/,
    /^bad-input: .*3/,
    /^bad-input: a model must come from/,
    /^bad-input: check compares a GPU/,
    /^bad-input: the field "label" of the options/,
    /^bad-input: invalid option signal/,
    /^bad-input: y: .*may be a quantity/,
    /^a,b$/,
    /^closed: /,
  ];
  expect(found).toEqual(wanted.map((pattern) => expect.stringMatching(pattern)));
});

for (const [missing, reason] of [
  ["WorkerNavigator.prototype.gpu", "there is no WebGPU here"],
  ["WebAssembly.Suspending", "this browser's WebAssembly lacks JavaScript Promise Integration"],
]) {
  test(`without ${missing} it trains on the CPU, and says so`, async ({ app }) => {
    await app.context().route("**/dist/worker.js", async (route) => {
      const response = await route.fetch();
      await route.fulfill({ response, body: `delete ${missing};\n${await response.text()}` });
    });
    const found = await app.evaluate(async () => {
      const warnings = [];
      const session = await gradwell.open({ onWarning: (message) => warnings.push(message) });
      const { metrics } = await session.train("digits");
      return { warnings, ...session.device, ...metrics, refusal: await failure(gradwell.open({ device: "gpu" })) };
    });
    expect(found).toMatchObject({
      warnings: [`${reason}; using the CPU backend`],
      backend: "cpu",
      fallbackReason: reason,
      refusal: `no-gpu: no GPU adapter: ${reason}`,
    });
    expect(found.accuracy).toBeGreaterThan(0.95);
  });
}

for (const device of ["gpu", "cpu"]) {
  test(`on the ${device}, a job stops before, at and after its start, and other jobs go on`, async ({ app }) => {
    const found = await app.evaluate(async (device) => {
      const session = await gradwell.open({ device });
      const endless = (options) => failure(session.train("digits", { epochs: 1e6, ...options }));
      const [running, waiting] = [new AbortController(), new AbortController()];
      const jobs = [
        endless({ signal: AbortSignal.abort() }),
        endless({ signal: running.signal, onProgress: () => running.abort() }),
        endless({ signal: waiting.signal }),
        endless({ onProgress: () => JSON.parse("{") }),
        session.train("digits", { epochs: 1 }).then(({ steps }) => `${steps} steps`),
      ];
      waiting.abort();
      const found = await Promise.all(jobs);
      for (const delay of [0, 5, 50]) found.push(await endless({ signal: AbortSignal.timeout(delay) }));
      const last = endless();
      session.close();
      return [...found, await last].map((outcome) => outcome.split(":")[0]);
    }, device);
    const [aborted, timedOut] = [String(DOMException.ABORT_ERR), String(DOMException.TIMEOUT_ERR)];
    expect(found).toEqual([
      aborted,
      aborted,
      aborted,
      "SyntaxError",
      "23 steps",
      timedOut,
      timedOut,
      timedOut,
      "closed",
    ]);
    await expect.poll(() => app.workers().length).toBe(0);
  });

  test(`on the ${device}, ten runs in a row do not grow memory`, async ({ app }) => {
    await app.evaluate(async (device) => void (globalThis.session = await gradwell.open({ device })), device);
    const [worker] = app.workers();
    await worker.evaluate(() => {
      globalThis.buffers = new Set();
      const [{ createBuffer }, { destroy }] = [GPUDevice.prototype, GPUBuffer.prototype];
      GPUDevice.prototype.createBuffer = function (descriptor) {
        const buffer = createBuffer.call(this, descriptor);
        buffers.add(buffer);
        return buffer;
      };
      GPUBuffer.prototype.destroy = function () {
        buffers.delete(this);
        destroy.call(this);
      };
    });
    const run = async () => {
      await app.evaluate(async () => {
        await session.train("digits", { hidden: [256], epochs: 2 });
        await session.solve("digits", { loss: "square", l1: 0.1 });
      });
      return worker.evaluate(async (device) => {
        // The module is already running, so this only gives its exports.
        const exports = await (await import(`/node_modules/gradwell/dist/wasm/${device}.js`)).default();
        const table = Object.values(exports).findLast((each) => each instanceof WebAssembly.Table);
        return { bytes: exports.memory.buffer.byteLength, handles: table.length, buffers: buffers.size };
      }, device);
    };
    await run();
    const settled = await run();
    expect(settled.buffers).toBe(0);
    for (let runs = 0; runs < 10; runs++) expect(await run()).toEqual(settled);
  });
}

test("a lost device is an error, and the next job opens another", async ({ app }) => {
  await app.evaluate(async () => void (globalThis.session = await gradwell.open({ device: "gpu" })));
  await loseDevice(app.workers()[0]);
  const train = () => app.evaluate(() => failure(session.train("digits", { epochs: 2 })));
  expect(await train()).toMatch(/^device-lost: the device was lost/);
  expect(await train()).toBe("no error");
});
