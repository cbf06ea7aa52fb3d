// What the tests share: the servers' addresses, the native command, and a page that has imported the installed package.

import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { gunzipSync } from "node:zlib";

import { test as base, expect, type Page, type Worker } from "@playwright/test";

export { expect };

export const PAGE = "http://localhost:4181";
export const PROJECT = "http://localhost:4182";
export const BUNDLE = "http://localhost:4183";

export function variable(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set: run scripts/test-web`);
  return value;
}

export function repositoryFile(path: string): string {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}

/** The digits as CSV with no header: 64 pixels, and then the label. */
export const DIGITS = gunzipSync(readFileSync(repositoryFile("assets/digits.csv.gz"))).toString();

/** Runs the native command on the CPU backend, and returns what it prints. */
export function native(...args: (string | number)[]): string {
  return execFileSync(variable("GRADWELL_COMMAND"), [...args.map(String), "--device", "cpu"], { encoding: "utf8" });
}

export function scratchFile(name: string, contents: string | Uint8Array = ""): string {
  const path = base.info().outputPath(name);
  writeFileSync(path, contents);
  return path;
}

/** Destroys the worker's device when it is next given work. */
export function loseDevice(worker: Worker): Promise<void> {
  return worker.evaluate(() => {
    const { createCommandEncoder } = GPUDevice.prototype;
    GPUDevice.prototype.createCommandEncoder = function (...args) {
      this.destroy();
      return createCommandEncoder.apply(this, args);
    };
  });
}

/** Every test fails on an uncaught error. In `app`, the package is the global `gradwell`. */
export const test = base.extend<{ app: Page }>({
  page: async ({ page }, use) => {
    const errors: Error[] = [];
    page.on("pageerror", (error) => errors.push(error));
    await use(page);
    expect(errors).toEqual([]);
  },
  app: async ({ page }, use) => {
    await page.goto(`${PROJECT}/blank.html`);
    await page.evaluate(async () => {
      globalThis.gradwell = await import("/node_modules/gradwell/dist/index.js");
      globalThis.failure = (job) =>
        job.then(
          () => "no error",
          (error) => `${error.code ?? error.name}: ${error.message}`,
        );
    });
    await use(page);
  },
});
