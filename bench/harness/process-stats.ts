/** Reads the resource usage of `server`, or of the current process if `server` is omitted. Linux only. */
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import type { Server } from "../../examples/local-cluster.ts";

/** Includes external memory, so that buffers count. Only a second collection is certain to have freed those. */
const HEAP_STATS_EXPRESSION = `(gc(), gc(), JSON.stringify({
  usedBytes: process.memoryUsage().heapUsed + process.memoryUsage().external,
  youngGenerationBytes: process.getBuiltinModule("v8").getHeapSpaceStatistics()
    .find((space) => space.space_name === "new_space").physical_space_size,
}))`;

/** Node.js flags that make a process print its heap statistics on SIGUSR2. Inline, so a router loads no TypeScript. */
export const HEAP_STATS_EXEC_ARGS = [
  "--expose-gc",
  "--import",
  `data:text/javascript,process.on("SIGUSR2", () => console.log(${HEAP_STATS_EXPRESSION}))`,
];

const getProcPath = (server: Server | undefined, file: string) =>
  `/proc/${server?.child.pid ?? "self"}/${file}`;

async function readHeapStats(server?: Server): Promise<{ usedBytes: number; youngGenerationBytes: number }> {
  if (!server) {
    setFlagsFromString("--expose-gc");
    return JSON.parse(runInNewContext(HEAP_STATS_EXPRESSION, { process }));
  }
  if (!server.child.kill("SIGUSR2"))
    throw new Error(`the server at ${server.address} has exited:\n${server.log.join("\n")}`);
  const [line] = (await once(server.child.stdout!, "data")) as [Buffer];
  return JSON.parse(String(line));
}

/** Forces a garbage collection. */
export const readHeapBytes = async (server?: Server) => (await readHeapStats(server)).usedBytes;

/** Anonymous memory without V8's young generation, which grows to a fixed limit and holds only short-lived objects. */
export async function readRetainedBytes(server?: Server): Promise<number> {
  const { youngGenerationBytes } = await readHeapStats(server);
  return readResidentMemory(server).anonymousBytes - youngGenerationBytes;
}

/** `mappedBytes` are file-backed pages, including the store's, which the kernel can reclaim. */
export function readResidentMemory(server?: Server): { anonymousBytes: number; mappedBytes: number } {
  const status = readFileSync(getProcPath(server, "status"), "utf8");
  const parseBytes = (field: string) =>
    1024 * Number(new RegExp(`^${field}:\\s*(\\d+)`, "m").exec(status)![1]);
  return {
    anonymousBytes: parseBytes("RssAnon"),
    mappedBytes: parseBytes("RssFile") + parseBytes("RssShmem"),
  };
}

/** Has a resolution of 10 ms. Includes the child processes that have exited. */
export function readCpuSeconds(server?: Server): number {
  const fields = readFileSync(getProcPath(server, "stat"), "utf8").split(") ")[1]!.split(" ");
  return fields.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks) / 100, 0);
}

export const countOpenDescriptors = (server?: Server) => readdirSync(getProcPath(server, "fd")).length;

/** `node` must serve HTTP. */
export async function readActivationCount(node: Server): Promise<number> {
  const metrics = await (await fetch(`http://${node.httpAddress}/metrics`)).text();
  return Number(/^shardling_node_entities (\S+)/m.exec(metrics)![1]);
}
