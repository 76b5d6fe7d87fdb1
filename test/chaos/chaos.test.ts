import { test } from "vitest";
import { isNatsAvailable } from "../support/nats.ts";
import { runNodeJs } from "../support/subprocess.ts";

const RUN_TIMEOUT_MS = 150_000;

test.for([
  { store: "embedded", seed: "1" },
  { store: "nats", seed: "2" },
])(
  "a short chaos run on the $store store finds no violation",
  { timeout: RUN_TIMEOUT_MS + 5000 },
  async ({ store, seed }, { expect, skip }) => {
    skip(store === "nats" && !isNatsAvailable, "nats-server is not available");
    const { code, stdout, stderr } = await runNodeJs(
      ["test/chaos/run.ts", "--minutes", "0.15", "--load-factor", "0.25", "--store", store, "--seed", seed],
      // On SIGTERM, the script kills its child processes.
      { timeout: RUN_TIMEOUT_MS, killSignal: "SIGTERM" },
    );
    expect(code, stdout + stderr).toBe(0);
    expect(stdout).toMatch(
      /restart everything.*linearizable.*the total is (\d+), expected \1;.*strictly serializable.*every run ended/s,
    );
  },
);
