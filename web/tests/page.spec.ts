// The page, as a visitor uses it.

import type { Page } from "@playwright/test";

import { DIGITS, PAGE, expect, loseDevice, native, scratchFile, test } from "./rig";

async function visit(page: Page, device: string) {
  await page.goto(`${PAGE}/?device=${device}`);
  await expect(page.locator("#digits-status")).toContainText("unseen digits");
}

function choose(page: Page, input: string, name: string, contents: string | Buffer) {
  return page.setInputFiles(input, { name, mimeType: "application/octet-stream", buffer: Buffer.from(contents) });
}

async function drop(page: Page, section: string, name: string, contents: Buffer) {
  const dataTransfer = await page.evaluateHandle(
    ([name, bytes]) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([Uint8Array.from(bytes)], name));
      return transfer;
    },
    [name, [...contents]],
  );
  await page.dispatchEvent(section, "drop", { dataTransfer });
}

function arc(x: number, y: number, across: number, down: number, from: number, to: number) {
  return Array.from({ length: 17 }, (_, step) => {
    const angle = ((from + ((to - from) * step) / 16) * Math.PI) / 180;
    return [x + across * Math.cos(angle), y + down * Math.sin(angle)];
  });
}

// prettier-ignore
const DRAWINGS = {
  0: [arc(0.5, 0.5, 0.2, 0.35, 0, 360)],
  1: [[[0.5, 0.15], [0.5, 0.85]]],
  2: [[...arc(0.5, 0.33, 0.18, 0.18, 190, 400), [0.3, 0.85], [0.72, 0.85]]],
  3: [[...arc(0.48, 0.32, 0.18, 0.17, 210, 450), ...arc(0.48, 0.67, 0.2, 0.18, 270, 510)]],
  4: [[[0.5, 0.15], [0.28, 0.62], [0.75, 0.62]], [[0.62, 0.35], [0.6, 0.87]]],
  5: [[[0.7, 0.15], [0.35, 0.15], [0.33, 0.46], ...arc(0.47, 0.65, 0.2, 0.2, 250, 510)]],
  6: [[...arc(0.62, 0.6, 0.3, 0.45, 260, 175), ...arc(0.5, 0.68, 0.18, 0.17, 180, -180)]],
  7: [[[0.28, 0.17], [0.72, 0.17], [0.45, 0.86]]],
  8: [arc(0.5, 0.31, 0.16, 0.16, 0, 360), arc(0.5, 0.66, 0.19, 0.19, 0, 360)],
  9: [[...arc(0.48, 0.33, 0.18, 0.18, 0, 360), [0.66, 0.7], [0.58, 0.84], [0.36, 0.85]]],
};

test("a network trains on WebGPU as the page loads, and reads drawn digits", async ({ page }) => {
  await visit(page, "gpu");
  await expect(page.locator("#device")).toContainText("WebGPU");
  await expect(page.locator("#digits-status")).toContainText(/reads (9[5-9]|100)/);
  for (const [digit, strokes] of Object.entries(DRAWINGS)) {
    await page.locator("#pad").evaluate((pad) => pad.scrollIntoView());
    const box = await page.locator("#pad").boundingBox();
    for (const stroke of strokes) {
      for (const [index, [x, y]] of stroke.entries()) {
        await page.mouse.move(box.x + x * box.width, box.y + y * box.height);
        if (index === 0) await page.mouse.down();
      }
      await page.mouse.up();
    }
    await expect.soft(page.locator("#guess")).toHaveText(digit, { timeout: 20_000 });
    await page.getByRole("button", { name: "Clear" }).click();
    await expect(page.locator("#guess")).toHaveText("–");
  }
});

test("the keyboard reaches every control in order, and draws", async ({ page }) => {
  await visit(page, "cpu");
  await choose(page, "#table-file", "digits.csv", "x,y\n1,a\n2,b\n");
  await expect(page.locator("#table-settings")).toBeVisible();
  await page.locator("#device-choice").focus();
  const reached = [];
  while (reached.at(-1) !== "report-run" && reached.length < 50) {
    await page.keyboard.press("Tab");
    reached.push(await page.evaluate(() => document.activeElement.id));
  }
  expect(reached.filter(Boolean).join(" ")).toBe(
    "pad pad-clear digits-run field-file field-encoding field-run table-file table-header table-target table-task table-model table-run report-run",
  );
  await page.locator("#pad").focus();
  const seven = [
    "Space",
    ...Array(7).fill("ArrowRight"),
    ...Array(5).fill(["ArrowDown", "ArrowDown", "ArrowLeft"]).flat(),
  ];
  for (const key of seven) await page.keyboard.press(key);
  await expect(page.locator("#guess")).toHaveText("7");
  await page.keyboard.press("Delete");
  await expect(page.locator("#guess")).toHaveText("–");
});

test("rules race on a dropped image, a race can be stopped, and a bad image is refused", async ({ page }) => {
  await visit(page, "gpu");
  const status = page.locator("#field-status");
  await choose(page, "#field-file", "notes.png", "not an image");
  await expect(status).toContainText("notes.png is not an image");

  // Each rule has a device of its own, which is slow to compile for in software.
  await page.getByLabel("Muon").uncheck();
  await page.getByLabel("SGD").uncheck();
  await page.getByRole("button", { name: "Race" }).click();
  await expect(page.locator("#field figcaption").nth(1)).toContainText("dB");
  await page.locator("#field").getByRole("button", { name: "Stop" }).click();
  await expect(status).toHaveText("Stopped.");
  await expect.poll(() => page.workers().length).toBe(1);

  await page.getByLabel("SGD").check();
  const box = await page.locator("#field-target").boundingBox();
  await drop(page, "#field", "corner.png", await page.screenshot({ clip: { ...box, width: 32, height: 24 } }));
  await expect(status).toContainText("comes closest");
  const captions = await page.locator("#field figcaption").allTextContents();
  expect(captions.map((caption) => caption.split(":")[0])).toEqual(["corner.png", "Adam", "SGD"]);
  expect(Number(captions[1].split(" ")[1])).toBeGreaterThan(25);
});

test("a dropped table gives metrics and a model for the native command, and nothing is sent anywhere", async ({
  page,
}) => {
  const requests: string[] = [];
  page.context().on("request", (request) => requests.push(`${request.method()} ${request.url()}`));
  await visit(page, "gpu");
  const rows = Array.from({ length: 200 }, (_, row) => [row % 17, ["north", "south"][row % 2]]);
  const lines = rows.map(([size, side]) => `${3 * size + (side === "north" ? 10 : 0)};${size};${side}`);
  const table = `Prices\n\nprice;size;side\n${lines.join("\n")}\n`;
  await drop(page, "#table", "houses.csv", Buffer.from(table));
  await expect(page.getByLabel("Predict")).toHaveValue("side");
  await page.getByLabel("Predict").selectOption("price");
  await expect(page.locator("#table-task")).toHaveValue("numbers");
  for (const model of ["network", "linear"]) {
    await page.locator("#table-model").selectOption(model);
    await page.getByRole("button", { name: "Train", exact: true }).click();
    await expect(page.locator("#table-status")).toContainText("Trained on 160 rows");
    await expect(page.locator("#table-metrics")).toContainText(/R²(0\.99|1)/);
    await expect(page.locator("#table-chart canvas")).toBeVisible();
  }
  const downloading = page.waitForEvent("download");
  await page.getByRole("link", { name: "Download the model" }).click();
  const download = await downloading;
  expect(download.suggestedFilename()).toBe("houses.safetensors");
  const predicted = native("predict", await download.path(), scratchFile("new.csv", "size,side\n10,north\n"));
  expect(Number(predicted.trim().split("\n").at(-1))).toBeCloseTo(40, 0);
  expect(
    requests.filter(
      (request) => !new RegExp(`^GET (blob:)?${PAGE}/(\\?device=gpu$|assets/|[-0-9a-f]+$)`).test(request),
    ),
  ).toEqual([]);
});

test("a bad table gets a message, a file's text stays text, and all fits a phone", async ({ page }) => {
  await page.setViewportSize({ width: 320, height: 640 });
  await visit(page, "cpu");
  const status = page.locator("#table-status");
  const train = page.getByRole("button", { name: "Train", exact: true });
  await choose(page, "#table-file", "empty.csv", "");
  await expect(status).toContainText("empty.csv: the file is empty");
  await choose(page, "#table-file", "ragged.csv", "a,b,c\n1,2,x\n3,y\n4,5,z\n");
  await train.click();
  await expect(status).toContainText("ragged.csv, line 3");

  const markup = "<img src=x onerror=alert(1)>";
  const lines = Array.from({ length: 60 }, (_, row) => `${row},${row < 30 ? markup : "<b>bold</b>"}\n`);
  await choose(page, "#table-file", `${markup}.csv`, `${markup}${"w".repeat(200)},<i>kind</i>\n${lines.join("")}`);
  await expect(status).toContainText(`${markup}.csv has 2 columns`);
  await train.click();
  await expect(page.locator("#table-classes")).toContainText(markup);
  await expect(page.locator("#table-metrics")).toContainText("Accuracy");
  await expect(page.locator("#table").locator("img, b, i")).toHaveCount(0);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(320);

  await choose(page, "#table-file", "digits.csv", DIGITS);
  await expect(status).toContainText("65 columns");
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(320);
});

test("the page guesses the target with care, and its header can be set", async ({ page }) => {
  await visit(page, "cpu");
  const status = page.locator("#table-status");
  const rows = Array.from({ length: 60 }, (_, row) => `${row % 7},${row === 40 ? "#DIV/0!" : row / 4},${row + 1}\n`);
  await choose(page, "#table-file", "t.csv", `2,y,id\n${rows.join("")}`);
  await expect(page.getByLabel("Predict")).toHaveValue("y");
  await page.getByRole("button", { name: "Train", exact: true }).click();
  await expect(status).toContainText(/line 42.*#DIV/);
  await page.getByLabel("The first row is a header").uncheck();
  await expect(page.locator("#table-preview th").first()).toHaveText("column 1");
});

test("a lost device gets a message, and the page goes on", async ({ page }) => {
  await visit(page, "gpu");
  await loseDevice(page.workers()[0]);
  await page.getByRole("button", { name: "Train again" }).click();
  await expect(page.locator("#digits-status")).toContainText("the device was lost");
  await page.getByRole("button", { name: "Train again" }).click();
  await expect(page.locator("#digits-status")).toContainText("unseen digits");
});

test("check passes on WebGPU, and the report is copied", async ({ page, context }) => {
  test.slow();
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  await visit(page, "cpu");
  await page.getByRole("button", { name: "Check and time" }).click();
  await expect(page.locator("#report-status")).toContainText(/Done|Error|Only/, { timeout: 1_500_000 });
  await page.getByRole("button", { name: "Copy the report" }).click();
  await expect(page.locator("#report-status")).toHaveText("The report is copied.");
  const report = await page.evaluate(() => navigator.clipboard.readText());
  console.log(report);
  expect(report).toMatch(/\n(\d+) of \1 cases pass\./);
  expect(report).toContain("subgroups: proved right, and used");
  expect(report.match(/^\| (adam|mlp).*s +\|.*s +\|/gm)).toHaveLength(6);
});
