/**
 * Floods 1 entity whenever the parent process sends a `FloodRequest`. It is a separate process so that it does not delay
 * the measuring process, and it is reused because a new process's JIT compiler would compete for the cores.
 * Usage: flood-generator.ts ROUTER_ADDRESS MAX_CLIENT_COUNT
 */
import { connect } from "shardling/client";
import { runOpenLoop } from "../harness/load.ts";
import { HANDLER_MS, page } from "./entities.ts";

export interface FloodRequest {
  method: "awaitTimer" | "spinCpu";
  clientCount: number;
  seconds: number;
}

/** The call rate, as a multiple of the entity's capacity. */
const OVERLOAD_FACTOR = 5;

const [router, maxClientCount] = process.argv.slice(2);
const proxies = await Promise.all(
  Array.from({ length: Number(maxClientCount) }, async () =>
    (await connect({ routers: [router!] })).entity(page, "hot"),
  ),
);
process.on("disconnect", () => process.exit());
process.on("message", ({ method, clientCount, seconds }: FloodRequest) => {
  void runOpenLoop((OVERLOAD_FACTOR * 1000) / HANDLER_MS, seconds, (index) => {
    proxies[index % clientCount]![method](undefined, { timeoutMs: 1000 }).catch(() => {});
  }).then(() => process.send!("finished"));
});
process.send!("connected");
