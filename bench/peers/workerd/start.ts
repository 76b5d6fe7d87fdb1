import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire, stripTypeScriptTypes } from "node:module";
import { join } from "node:path";
import { WebSocket } from "ws";
import { reservePorts } from "../../../test/support/reserve-ports.ts";
import { retryUntilSuccess } from "../../../test/support/wait-until.ts";
import type { CounterFactory } from "../counter.ts";
import { createHttpClient } from "../http-client.ts";
import { spawnNativeServer } from "../native-server.ts";

const workerd = createRequire(import.meta.url)("workerd") as { default: string; compatibilityDate: string };

const createConfig = (directory: string, address: string, isDurable: boolean) => {
  const className = isDurable ? "Durable" : "Volatile";
  return `using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  sockets = [(name = "http", address = "${address}", http = (), service = "main")],
  services = [
    (name = "disk", disk = (path = ${JSON.stringify(directory)}, writable = true)),
    (name = "main", worker = (
      modules = [(name = "worker.js", esModule = embed "worker.js")],
      compatibilityDate = "${workerd.compatibilityDate}",
      bindings = [(name = "COUNTERS", durableObjectNamespace = "${className}")],
      durableObjectNamespaces = [
        (className = "${className}", uniqueKey = "counters", preventEviction = true, enableSql = ${isDurable}),
      ],
      durableObjectStorage = (${isDurable ? 'localDisk = "disk"' : "inMemory = void"}),
    )),
  ],
);`;
};

/** Uses 1 socket per object, which the first call opens. Replies arrive in call order. */
function createWebSocketCounterFactory(address: string): CounterFactory {
  return (key) => {
    const replyResolvers: ((count: number) => void)[] = [];
    let socketPromise: Promise<WebSocket> | undefined;
    async function openSocket(): Promise<WebSocket> {
      const socket = new WebSocket(`ws://${address}/${key}`, { perMessageDeflate: false });
      socket.on("message", (data: Buffer) => replyResolvers.shift()!(Number(data.toString())));
      await once(socket, "open");
      socket.on("close", (code) => {
        throw new Error(`the WebSocket of key ${key} closed with code ${code}`);
      });
      return socket;
    }
    return async (amount) => {
      (await (socketPromise ??= openSocket())).send(`${amount}`);
      return new Promise((resolve) => replyResolvers.push(resolve));
    };
  };
}

export async function startWorkerd(
  directory: string,
  state: "volatile" | "durable",
  transport: "HTTP" | "WebSockets",
): Promise<CounterFactory> {
  const address = `127.0.0.1:${(await reservePorts(1))[0]}`;
  const source = readFileSync(join(import.meta.dirname, "worker/worker.ts"), "utf8");
  writeFileSync(join(directory, "worker.js"), stripTypeScriptTypes(source));
  writeFileSync(join(directory, "config.capnp"), createConfig(directory, address, state === "durable"));
  spawnNativeServer(workerd.default, ["serve", join(directory, "config.capnp")]);
  const sendRequest = createHttpClient(`http://${address}`);
  const createHttpCounter: CounterFactory = (key) => (amount) => sendRequest({ path: `/${key}/${amount}` });
  await retryUntilSuccess(() => createHttpCounter("ready")(0));
  return transport === "HTTP" ? createHttpCounter : createWebSocketCounterFactory(address);
}
