/** A program that embeds a node. Signals make it throw, block and measure its heap outside any handler. */
import { parseArgs } from "node:util";
import { startNode } from "shardling/shard-node";
import { blockFor, faulty } from "./faulty-entities.js";

const { values } = parseArgs({
  options: {
    store: { type: "string" },
    name: { type: "string" },
    listen: { type: "string" },
    "block-timeout-ms": { type: "string", default: "8000" },
  },
});
const { "block-timeout-ms": blockTimeoutMs, ...options } = values;
const node = await startNode({
  ...options,
  entities: [faulty],
  blockTimeoutMs: Number(blockTimeoutMs),
  killOnBlock: false,
});
const writeLogRecord = (record) => console.error(JSON.stringify(record));
process.on("SIGHUP", () => void Promise.reject(new Error("from the host program")));
process.on("SIGUSR2", () => {
  blockFor(1200);
  writeLogRecord({ msg: "the host program stopped blocking" });
});
let measurementIndex = 0;
process.on("SIGINT", () => {
  globalThis.gc();
  writeLogRecord({ msg: "heap size", index: measurementIndex++, heapBytes: process.memoryUsage().heapUsed });
});
console.log(`listening on ${node.address}`);
