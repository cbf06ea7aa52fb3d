// The worker's side: it chooses one of the two modules, and hands it jobs.

import { GradwellError, type ErrorCode } from "./error.js";
import type { DeviceChoice, Reply, Request } from "./protocol.js";
import type { DeviceInfo } from "./types.js";
import type { Engine } from "./wasm/cpu.js";

type Send = (reply: Reply) => void;
type ReadModule = (url: URL) => URL | Promise<Uint8Array>;

interface WebGpu {
  requestAdapter(options: object): Promise<{ info?: { isFallbackAdapter?: boolean } } | null>;
}

/** Why the module for GPUs is of no use here, or `null` if it is. */
async function findObstacle(allowsSoftware: boolean): Promise<string | null> {
  const { navigator, isSecureContext } = globalThis as { navigator?: { gpu?: WebGpu }; isSecureContext?: boolean };
  if (!navigator?.gpu) {
    return isSecureContext === false ? "WebGPU needs a page on HTTPS or localhost" : "there is no WebGPU here";
  }
  if (!("Suspending" in WebAssembly)) return "this browser's WebAssembly lacks JavaScript Promise Integration";
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) return "this browser offers no WebGPU adapter";
  return adapter.info?.isFallbackAdapter && !allowsSoftware ? "this browser's WebGPU adapter is only software" : null;
}

async function loadModule(forGpu: boolean, read: ReadModule): Promise<Pick<typeof Engine, "open">> {
  // Bundlers find these files only where each is named in full.
  const [bindings, url] = forGpu
    ? [await import("./wasm/gpu.js"), new URL("./wasm/gpu_bg.wasm", import.meta.url)]
    : [await import("./wasm/cpu.js"), new URL("./wasm/cpu_bg.wasm", import.meta.url)];
  await bindings.default({ module_or_path: read(url) });
  return bindings.Engine;
}

async function openEngine(choice: DeviceChoice, send: Send, read: ReadModule): Promise<[Engine, DeviceInfo]> {
  const obstacle = choice === "cpu" ? null : await findObstacle(choice === "gpu");
  if (obstacle !== null && choice === "gpu") throw new GradwellError("no-gpu", `no GPU adapter: ${obstacle}`);
  const host = {
    warn(message: string): void {
      send({ type: "warning", message });
    },
    panic(message: string): void {
      send({ type: "failure", code: "internal", message: `a fault in gradwell: ${message}` });
    },
    progress(progress: unknown): void {
      send({ type: "progress", progress });
    },
  };
  const forGpu = choice !== "cpu" && obstacle === null;
  const engine = await (await loadModule(forGpu, read)).open(forGpu ? choice : "cpu", host);
  const device = engine.device() as Omit<DeviceInfo, "fallbackReason">;
  if (obstacle !== null) host.warn(`${obstacle}; using the CPU backend`);
  const didNotOpen = forGpu && device.backend === "cpu";
  return [engine, { ...device, fallbackReason: didNotOpen ? "the GPU would not open" : obstacle }];
}

/** The reply for anything that was thrown. A panic has already been reported, so a bare trap is a failed allocation. */
export function failure(thrown: unknown): Reply {
  if (thrown instanceof WebAssembly.RuntimeError && /unreachable/i.test(thrown.message)) {
    return {
      type: "failure",
      code: "out-of-memory",
      message: "out of memory: the job does not fit in WebAssembly's memory",
    };
  }
  const { code, message } = Object(thrown) as { code?: unknown; message?: string };
  const isOurs = thrown instanceof GradwellError || (!(thrown instanceof Error) && typeof code === "string");
  return { type: "failure", code: isOurs ? (code as ErrorCode) : "internal", message: message ?? String(thrown) };
}

/** Returns the function that answers a request. The first must be `open`. */
export function serve(send: Send, read: ReadModule): (request: Request) => void {
  let engine: Engine;
  const answer = async (request: Request): Promise<unknown> => {
    if (request.kind !== "open") return engine.run(request);
    const [opened, device] = await openEngine(request.device, send, read);
    engine = opened;
    return device;
  };
  return (request) => {
    answer(request).then(
      (result) => {
        send({ type: "result", result });
      },
      (thrown: unknown) => {
        send(failure(thrown));
      },
    );
  };
}
