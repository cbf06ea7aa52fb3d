// The device that the visitor has chosen, which the page's address keeps.

import { open, type DeviceInfo, type OpenOptions, type Session } from "gradwell";

import { find } from "./dom";

const select = find("device-choice", HTMLSelectElement);
select.value = new URLSearchParams(location.search).get("device") ?? "auto";
if (select.selectedIndex < 0) select.value = "auto";

export function onDeviceChange(listener: () => void): void {
  select.addEventListener("change", () => {
    history.replaceState(null, "", `?device=${select.value}${location.hash}`);
    listener();
  });
}

/** A session on the chosen device. The page shows a fall back to the CPU at its top, so that is no warning. */
export function openSession(options: OpenOptions = {}): Promise<Session> {
  return open({
    device: select.value as "auto" | "gpu" | "cpu",
    ...options,
    onWarning(message) {
      if (!message.endsWith("using the CPU backend")) (options.onWarning ?? console.warn)(message);
    },
  });
}

/** Runs `work` in a session of its own, so that stopping it disturbs nothing else and frees all that it held. */
export async function withSession<T>(work: (session: Session) => Promise<T>, options?: OpenOptions): Promise<T> {
  const session = await openSession(options);
  try {
    return await work(session);
  } finally {
    session.close();
  }
}

export function describeDevice({ name, backend, software, fallbackReason }: DeviceInfo): string {
  if (backend === "webgpu") return `WebGPU: ${name}${software ? ", a software adapter" : ""}`;
  return fallbackReason === null ? name : `${name}, because ${fallbackReason}`;
}
