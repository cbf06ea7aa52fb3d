// The section that checks and times the GPU beside the CPU, and writes a report in Markdown.

import { GradwellError, type CheckReport, type Session } from "gradwell";

import { describeDevice, openSession } from "./device";
import { find } from "./dom";
import { count, duration, sentence } from "./format";
import { Task } from "./task";

const WORKLOADS = ["adam-16m", "adam-200x1000", "mlp-small", "mlp-wide", "mlp-deep", "mlp-grid"];

const text = find("report-text", HTMLElement);
const copy = find("report-copy", HTMLButtonElement);
const task = new Task("report", run);

function write(...lines: string[]): void {
  text.append(...lines.map((line) => `${line}\n`));
  text.hidden = false;
  copy.disabled = false;
}

function writeCheck({ cases, facts }: CheckReport): void {
  const failed = cases.filter(({ passed }) => !passed);
  write(...Object.entries(facts).map(([topic, fact]) => `- ${topic}: ${fact}`));
  write("", "## Check", "", `${count(cases.length - failed.length)} of ${count(cases.length)} cases pass.`);
  write(...failed.map(({ name, error }) => `- FAILED, differs by ${error.toExponential(1)}: ${name}`));
}

function writeRow(cells: string[]): void {
  write(`| ${cells.map((cell, index) => cell.padEnd(index === 0 ? 32 : 16)).join(" | ")} |`);
}

async function time(gpu: Session | null, cpu: Session, signal: AbortSignal): Promise<void> {
  const adapter = gpu?.device.software ? "software adapter" : "GPU";
  write("", "## Time for a step", "");
  if (gpu?.device.software) write("A software adapter's times say nothing about a GPU.", "");
  const head = gpu ? ["workload", adapter, "CPU", "CPU ÷ adapter"] : ["workload", "CPU"];
  writeRow(head);
  writeRow(head.map(() => "---"));
  for (const [index, workload] of WORKLOADS.entries()) {
    task.status.say(`Timing ${workload}…`);
    task.showProgress(index / WORKLOADS.length);
    const onGpu = await gpu?.benchmark(workload, { signal });
    const onCpu = await cpu.benchmark(workload, { signal, ...(onGpu && { size: onGpu.size }) });
    const times = onGpu
      ? [duration(onGpu.seconds), duration(onCpu.seconds), (onCpu.seconds / onGpu.seconds).toPrecision(3)]
      : [duration(onCpu.seconds)];
    writeRow([onCpu.workload, ...times]);
  }
}

async function openGpu(): Promise<Session | GradwellError> {
  try {
    return await openSession({ device: "gpu" });
  } catch (error) {
    if (error instanceof GradwellError && error.code === "no-gpu") return error;
    throw error;
  }
}

async function run(signal: AbortSignal): Promise<void> {
  text.replaceChildren();
  task.status.say("Opening the devices…");
  const cpu = await openSession({ device: "cpu" });
  let gpu: Session | null = null;
  try {
    const opened = await openGpu();
    gpu = opened instanceof GradwellError ? null : opened;
    signal.throwIfAborted();
    const adapter = opened instanceof GradwellError ? opened.message : describeDevice(opened.device);
    write("# gradwell in a browser", "", `- browser: ${navigator.userAgent}`, `- ${cpu.device.name}`, `- ${adapter}`);
    task.status.say("Checking the kernels…");
    const checked = await gpu?.check({
      signal,
      onProgress: ({ done, total }) => {
        task.showProgress(done / total);
      },
    });
    if (checked) writeCheck(checked);
    await time(gpu, cpu, signal);
    if (checked?.passed === false)
      throw new Error("some kernels give wrong answers on this adapter: please send us the report");
    task.status.say(
      checked ? "Done. Every kernel gives the right answer." : `Only the CPU was timed: ${sentence(adapter)}`,
    );
  } catch (error) {
    if (!signal.aborted) write("", `Stopped by an error: ${error instanceof Error ? error.message : String(error)}`);
    throw error;
  } finally {
    cpu.close();
    gpu?.close();
  }
}

async function copyReport(): Promise<void> {
  try {
    await navigator.clipboard.writeText(text.textContent);
    task.status.say("The report is copied.");
  } catch {
    getSelection()?.selectAllChildren(text);
    task.status.say("The browser refused the clipboard. The report is selected, for you to copy.");
  }
}

export function startReport(): void {
  copy.addEventListener("click", () => void copyReport());
}
