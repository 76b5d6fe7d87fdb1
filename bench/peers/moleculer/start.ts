import { join } from "node:path";
import { spawnServer } from "../../../examples/local-cluster.ts";
import { reservePorts } from "../../../test/support/reserve-ports.ts";
import type { CounterFactory } from "../counter.ts";
import { createBroker } from "./broker.ts";

export async function startMoleculer(): Promise<CounterFactory> {
  const ports = (await reservePorts(2)).map(String);
  await spawnServer([join(import.meta.dirname, "server.ts"), ...ports]);
  const broker = createBroker("client", ports);
  await broker.start();
  await broker.waitForServices("counter");
  return (key) => (amount) => broker.call("counter.add", { key, amount });
}
