// The package's results, against the native command's.

import { readFileSync } from "node:fs";

import { DIGITS, expect, native, repositoryFile, scratchFile, test } from "./rig";

/** The neighbours among 8 × 8 pixels. */
const EDGES = Array.from({ length: 64 }, (_, pixel) => [
  ...(pixel % 8 < 7 ? [[pixel, pixel + 1]] : []),
  ...(pixel < 56 ? [[pixel, pixel + 8]] : []),
]).flat();

function nativeSolution(...args: (string | number)[]) {
  return JSON.parse(native("train", "linear", scratchFile("digits.csv", DIGITS), "--json", ...args));
}

for (const device of ["gpu", "cpu"]) {
  test.describe(`on the ${device}`, () => {
    test.beforeEach(async ({ app }) => {
      const backend = await app.evaluate(
        async ([device, digits]) => {
          globalThis.session = await gradwell.open({ device });
          globalThis.digits = { file: new File([digits], "digits.csv") };
          return session.device.backend;
        },
        [device, DIGITS],
      );
      expect(backend).toBe(device === "gpu" ? "webgpu" : "cpu");
    });

    test("the digits reach 95%, with progress on the way", async ({ app }) => {
      const { fit, steps } = await app.evaluate(async () => {
        const steps = [];
        return { fit: await session.train("digits", { onProgress: (progress) => steps.push(progress.steps) }), steps };
      });
      expect(fit.metrics.accuracy).toBeGreaterThan(0.95);
      expect([fit.rows, fit.testRows, fit.steps, fit.losses.length]).toEqual([1438, 359, 690, 30]);
      expect(steps.length).toBeGreaterThan(0);
      // The seed gives the same first weights and batches as on a 64-bit machine.
      const { losses } = JSON.parse(native("train", "mlp", "--json"));
      expect(fit.losses[0] / losses[0]).toBeCloseTo(1, 3);
    });

    test("a lasso certifies the native optimum", async ({ app }) => {
      const solution = await app.evaluate(() => session.solve(digits, { loss: "square", l1: 0.1 }));
      const { objective } = nativeSolution("--loss", "square", "--l1", 0.1);
      expect(solution).toMatchObject({ converged: true, solver: "working-set" });
      expect(solution.gap).toBeLessThan(1e-5);
      expect(Math.abs(solution.objective / objective - 1)).toBeLessThan(1e-5);
    });

    test("a graph lasso certifies the native optimum", async ({ app }) => {
      const options = { loss: "square", l1: 0.01, graph: { edges: EDGES, strength: 0.1 } };
      const solution = await app.evaluate((options) => session.solve(digits, options), options);
      const graph = scratchFile("edges", EDGES.map(([from, to]) => `${from + 1} ${to + 1}\n`).join(""));
      const { objective } = nativeSolution("--loss", "square", "--l1", 0.01, "--graph", graph, "--strength", 0.1);
      expect(solution.converged).toBe(true);
      expect(solution.gap).toBeLessThan(1e-4);
      expect(Math.abs(solution.objective / objective - 1)).toBeLessThan(1e-4);
    });

    test("each family of solvers certifies the native optimum", async ({ app }) => {
      const { objective } = nativeSolution("--loss", "square", "--standardize", "--l2", 0.1);
      for (const solver of ["lbfgs", "newton-cg", "fista", "saga", "svrg", "sdca", "admm"]) {
        const options = { loss: "square", standardize: true, l2: 0.1, solver };
        const solution = await app.evaluate((options) => session.solve(digits, options), options);
        expect(solution, solver).toMatchObject({ converged: true, solver });
        expect(Math.abs(solution.objective / objective - 1), solver).toBeLessThan(1e-5);
      }
    });

    test("models pass to the native command and back", async ({ app }) => {
      const data = scratchFile("digits.csv", DIGITS);
      const nativeLabels = (model: string) => native("predict", model, data).trim().split("\n").slice(-1797);
      const { bytes, labels } = await app.evaluate(async () => {
        const { model } = await session.train(digits, { hidden: [16], epochs: 3 });
        return { bytes: [...model.bytes], labels: (await session.predict(model, digits)).labels };
      });
      expect(nativeLabels(scratchFile("browser.safetensors", Uint8Array.from(bytes)))).toEqual(labels);

      const saved = scratchFile("native.safetensors");
      native("train", "linear", data, "--l2", 0.1, "--out", saved);
      const found = await app.evaluate(
        async (bytes) => (await session.predict(await session.load(Uint8Array.from(bytes)), digits)).labels,
        [...readFileSync(saved)],
      );
      expect(found).toEqual(nativeLabels(saved));
    });

    test("dense and sparse arrays give a known line, and f64 keeps its offset", async ({ app }) => {
      const found = await app.evaluate(async () => {
        const xs = [0, 1, 0, 3, 4, 7];
        const y = xs.map((x) => 2 * x + 5);
        const sparse = { values: [1, 3, 4, 7], columns: 1, indices: [0, 0, 0, 0], rowStarts: [0, 0, 1, 1, 2, 3, 4] };
        const far = { values: Float64Array.from(xs, (x) => 1e12 + x), columns: 1 };
        const found = [];
        for (const x of [{ values: Uint8Array.from(xs), columns: 1 }, sparse, far]) {
          const { model } = await session.solve({ x, y }, { loss: "square", l2: 1e-9 });
          found.push([model.weights[0], ...(await session.predict(model, x)).scores]);
        }
        return found;
      });
      expect(found).toEqual(Array(3).fill([2, 5, 7, 5, 11, 13, 19].map((value) => expect.closeTo(value, 3))));
    });

    test("a preview shows the network as it learns", async ({ app }) => {
      const errors = await app.evaluate(async () => {
        const x = { values: Float32Array.from({ length: 4096 }, (_, row) => row), columns: 1 };
        const y = x.values.map((x) => 100 + Math.sin(x / 400));
        const errors = [];
        const stop = new AbortController();
        const onProgress = ({ preview }) => {
          errors.push(Math.max(...preview.map((score, row) => Math.abs(score - y[row]))));
          if (errors.at(-1) < 0.1) stop.abort();
        };
        const options = { loss: "square", hidden: [32, 32], epochs: 1e4, preview: x, onProgress, signal: stop.signal };
        await failure(session.train({ x, y }, options));
        return errors;
      });
      expect(errors[0]).toBeGreaterThan(0.1);
      expect(errors.at(-1)).toBeLessThan(0.1);
    });
  });
}

test("a model of the first format opens whole", async ({ app }) => {
  const bytes = [...readFileSync(repositoryFile("tests/fixtures/mlp-1.safetensors"))];
  const found = await app.evaluate(async (bytes) => {
    const session = await gradwell.open({ device: "cpu" });
    const model = await session.load(Uint8Array.from(bytes));
    const { labels, scores } = await session.predict(model, { file: new Blob(["y,x\n-2,1.5\n,\n0.25,0\n"]) });
    return { bytes: [...model.bytes], labels, scores: [...scores] };
  }, bytes);
  // The scores are PyTorch's. The empty row keeps its place.
  const scores = [-3.707324, 5.313205, NaN, NaN, 2.691847, -5.008109].map((x) => (isNaN(x) ? x : expect.closeTo(x, 4)));
  expect(found).toEqual({ bytes, labels: ["b", null, "a"], scores });
});

test("evaluate finds a model's target and features by name", async ({ app }) => {
  const { r2 } = await app.evaluate(async () => {
    const rows = Array.from({ length: 40 }, (_, row) => ({ a: row % 5, b: row % 7, y: (row % 5) - 3 * (row % 7) }));
    const table = (...names) => new Blob([[names, ...rows.map((row) => names.map((name) => row[name]))].join("\n")]);
    const session = await gradwell.open({ device: "cpu" });
    const { model } = await session.solve({ file: table("y", "a", "b"), label: "y" }, { loss: "square", l2: 1e-6 });
    return session.evaluate(model, { file: table("b", "y", "a") });
  });
  expect(r2).toBeCloseTo(1, 5);
});

test("counts past 32 bits do not overflow", async ({ app }) => {
  const converged = await app.evaluate(async () => {
    const rows = 100_000;
    const indices = Uint32Array.from({ length: rows }, (_, row) => (row * 7919) % 70_000);
    const rowStarts = Uint32Array.from({ length: rows + 1 }, (_, row) => row);
    const x = { values: new Float32Array(rows).fill(1), columns: 70_000, indices, rowStarts };
    const data = { x, y: indices.map((column) => column % 2) };
    const session = await gradwell.open({ device: "cpu" });
    const converged = [];
    for (const solver of ["auto", "fista", "saga", "sdca", "finito", "katyusha"]) {
      converged.push((await session.solve(data, { solver, l2: 1e-4, tol: 1e-3 })).converged);
    }
    converged.push((await session.solve(data, { l1: 7e-6 })).converged);
    return converged;
  });
  expect(converged).toEqual(Array(7).fill(true));
});
