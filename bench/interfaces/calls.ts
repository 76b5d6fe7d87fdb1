import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { createItems } from "../entities.ts";
import { BenchCluster, HTTP_FLAGS } from "../harness/bench-cluster.ts";
import { runClosedLoop } from "../harness/closed-loop.ts";
import { getRandomId } from "../harness/keys.ts";
import { runConcurrently } from "../harness/load.ts";
import { readCpuSeconds } from "../harness/process-stats.ts";
import { measureAndPrintRow, printHeader } from "../harness/report.ts";
import { durableCounter, MODULE_PATH } from "../harness/workload-entities.ts";
import type { CreateClient } from "./clients.ts";

const KEY_COUNT = 100;
const BYTES_BY_LABEL = { "100 B": 100, "256 KB": 256_000 };
const OPENSSL_SELF_SIGN_ARGS =
  "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench -addext subjectAltName=IP:127.0.0.1,DNS:localhost";

interface InterfaceOptions {
  name: string;
  createClient: CreateClient;
  concurrency: number;
  hasTls: boolean;
}

/** Returns the certificate's path if `hasTls` is set. */
async function startServers(cluster: BenchCluster, hasTls: boolean): Promise<string | undefined> {
  const certPath = join(cluster.directory, "tls.crt");
  const keyPath = join(cluster.directory, "tls.key");
  if (hasTls)
    execFileSync("openssl", [...OPENSSL_SELF_SIGN_ARGS.split(" "), "-out", certPath, "-keyout", keyPath], {
      stdio: "pipe",
    });
  const flags = hasTls ? ["--tls-cert", certPath, "--tls-key", keyPath, "--tls-ca", certPath] : [];
  await cluster.start({ flags, routerFlags: HTTP_FLAGS });
  return hasTls ? certPath : undefined;
}

/** Measures durable commands: an increment with state of each size, and an echo of a payload of each size. */
export async function measureInterface(
  options: InterfaceOptions,
  runCount: number,
  seconds: number,
): Promise<void> {
  const { name, createClient, concurrency, hasTls } = options;
  await using cluster = new BenchCluster(MODULE_PATH);
  const caPath = await startServers(cluster, hasTls);
  const [setupClient, client] = await Promise.all([
    cluster.connect({ tls: caPath ? { ca: caPath } : false }),
    createClient(cluster, caPath),
  ]);
  const measureRow = async (title: string, sendCall: () => Promise<unknown>) => {
    await runClosedLoop(sendCall, concurrency, seconds);
    await measureAndPrintRow(title, runCount, async () => {
      const initialCpuSeconds = readCpuSeconds(cluster.routers[0]);
      let callCount = 0;
      const { callsPerSecond, p50Ms, p99Ms } = await runClosedLoop(
        () => (callCount++, sendCall()),
        concurrency,
        seconds,
      );
      const cpuSeconds = readCpuSeconds(cluster.routers[0]) - initialCpuSeconds;
      return [callsPerSecond, p50Ms, p99Ms, (1e6 * cpuSeconds) / callCount];
    });
  };
  printHeader(`${name}, ${concurrency} in flight`, "Calls/s", "p50 ms", "p99 ms", "Router CPU µs per call");
  // Without this warm-up, the first row would run before JIT compilation has finished.
  if (concurrency > 1)
    await runClosedLoop(() => client.sendCall(getRandomId(KEY_COUNT), "add", 1), concurrency, 4 * seconds);
  for (const [label, bytes] of Object.entries(BYTES_BY_LABEL)) {
    await runConcurrently(KEY_COUNT, (index) =>
      setupClient.entity(durableCounter, `${bytes}-${index}`).fillState(bytes),
    );
    await measureRow(`${label} of state`, () =>
      client.sendCall(`${bytes}-${getRandomId(KEY_COUNT)}`, "add", 1),
    );
  }
  for (const [label, bytes] of Object.entries(BYTES_BY_LABEL)) {
    const payload = createItems(bytes);
    const sendEcho = () => client.sendCall(getRandomId(KEY_COUNT), "echo", payload);
    assert.deepEqual(await sendEcho(), payload);
    await measureRow(`${label} each way`, sendEcho);
  }
  client.close?.();
}
