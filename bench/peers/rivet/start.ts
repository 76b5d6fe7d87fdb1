import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createClient } from "rivetkit/client";
import { spawnServer } from "../../../examples/local-cluster.ts";
import { reservePorts } from "../../../test/support/reserve-ports.ts";
import type { Counter, CounterFactory } from "../counter.ts";
import type { Registry } from "./actors.ts";

/** rivetkit leaves its engine process running, to reuse it at the next start. */
function killEngine(directory: string): void {
  try {
    const runtimeJson = readFileSync(join(directory, ".rivetkit/var/engine/runtime.json"), "utf8");
    process.kill((JSON.parse(runtimeJson) as { pid: number }).pid, "SIGKILL");
  } catch {
    // The engine never started, or has already exited.
  }
}

export async function startRivet(directory: string, state: "volatile" | "durable"): Promise<CounterFactory> {
  const [port] = await reservePorts(1);
  process.on("exit", () => killEngine(directory));
  const { address } = await spawnServer([join(import.meta.dirname, "actors.ts"), `${port}`], {
    RIVETKIT_STORAGE_PATH: directory,
    RIVET__TELEMETRY__ENABLED: "false",
    RIVET_INSPECTOR_DISABLE: "1",
    RIVET_LOG_LEVEL: "error",
    RUST_LOG: "error",
  });
  const client = createClient<Registry>({ endpoint: `http://${address}`, token: "default" });
  return (key) => {
    let connection: { add: Counter } | undefined;
    return (amount) => (connection ??= client[state].getOrCreate([key]).connect()).add(amount);
  };
}
