/** Usage: server.ts SERVER_PORT CLIENT_PORT */
import type { Context } from "moleculer";
import { createBroker } from "./broker.ts";

const ports = process.argv.slice(2);
const counts = new Map<string, number>();
const broker = createBroker("server", ports);
broker.createService({
  name: "counter",
  actions: {
    add({ params: { key, amount } }: Context<{ key: string; amount: number }>) {
      const count = (counts.get(key) ?? 0) + amount;
      counts.set(key, count);
      return count;
    },
  },
});
await broker.start();
console.log(`listening on 127.0.0.1:${ports[0]}`);
