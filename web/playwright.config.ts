// scripts/test-web sets the variables that this and the tests read.

import { defineConfig } from "@playwright/test";

const { CHROMIUM, GRADWELL_PROJECT: project } = process.env;

function serve(root: string, folder: string, port: number) {
  return { command: `npx vite preview "${root}" --outDir "${folder}" --port ${port} --strictPort`, port };
}

export default defineConfig({
  testDir: "tests",
  // A software adapter compiles slowly, and takes every core.
  timeout: 900_000,
  expect: { timeout: 400_000 },
  workers: 1,
  reporter: "list",
  use: {
    launchOptions: {
      executablePath: CHROMIUM,
      args: ["--enable-unsafe-webgpu", "--disable-background-networking", "--disable-quic"],
    },
  },
  // The page; the fresh project's files as they are; and that project's bundle.
  webServer: [
    serve("page", "dist", 4181),
    serve(`${project}/..`, `${project}`, 4182),
    serve(`${project}`, "dist", 4183),
  ],
});
