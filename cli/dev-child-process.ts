/**
 * The child process of `shardling dev`. It sends 1 report, and drains and exits when its parent disconnects. To an
 * `InspectorAddress` it replies with the URL of its inspector, or null if the port is in use.
 */
import { once } from "node:events";
import * as inspector from "node:inspector";
import { createRequire } from "node:module";
import { dirname, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { getErrorMessage } from "../core/errors.ts";
import { createStderrLog } from "../server/log.ts";
import { hashModuleGraph } from "../shard-node/fault-isolation/code-version.ts";
import { startNode } from "../shard-node/index.ts";
import { loadModule } from "./load-module.ts";
import type { StoreFlags } from "./store-flags.ts";

export interface DevSettings extends StoreFlags {
  module: string;
  nodes: number;
  logLevel: string;
  inspect: InspectorAddress | undefined;
}

export interface InspectorAddress {
  host: string;
  port: number;
}

export interface DevReport {
  /** The user's files that the module loaded. */
  files: string[];
  error?: string | undefined;
}

/** The watchdog renews a node's lease only for `blockTimeoutMs`, and a breakpoint blocks like a handler. */
const DEBUGGED_BLOCK_TIMEOUT_MS = 7 * 24 * 3_600_000;

const {
  module,
  nodes: nodeCount,
  logLevel,
  inspect,
  ...storeFlags
} = JSON.parse(process.argv[2]!) as DevSettings;
const disconnected = once(process, "disconnect");
// Ctrl-C reaches the whole process group, and the parent decides the shutdown order.
process.on("SIGINT", () => {}).on("SIGTERM", () => {});
process.on("message", ({ host, port }: InspectorAddress) => {
  // An editor's debug terminal has opened it already.
  if (inspector.url() === undefined) inspector.open(port, host);
  process.send!(inspector.url() ?? null);
});
const blockTimeoutMs = inspect || inspector.url() ? DEBUGGED_BLOCK_TIMEOUT_MS : undefined;

const files = new Set([resolve(module)]);
// Before the module loads: if a fix is saved in between, the faulty code must not run under the version of the fix.
const codeVersion = hashModuleGraph(module);
let error: string | undefined;
const nodes = await loadModule(module, (url) => url.startsWith("file:") && files.add(fileURLToPath(url)))
  .then((entities) => {
    const log = createStderrLog(logLevel);
    return Promise.all(
      Array.from({ length: nodeCount }, (_, index) =>
        startNode({
          ...storeFlags,
          entities,
          codeVersion,
          log,
          exposeStacks: true,
          blockTimeoutMs,
          name: `node-${index + 1}`,
        }),
      ),
    );
  })
  .catch((thrown: unknown) => {
    error = getErrorMessage(thrown);
    return [];
  });

const packageDirectory = dirname(dirname(fileURLToPath(import.meta.url))) + sep;
const isUserFile = (file: string) =>
  !file.includes(`${sep}node_modules${sep}`) && !file.startsWith(packageDirectory);
const commonJsFiles = Object.keys(createRequire(import.meta.url).cache);
if (process.connected)
  process.send!({ files: [...files, ...commonJsFiles].filter(isUserFile), error } satisfies DevReport);

await disconnected;
// Otherwise the exit would wait for the debugger to detach.
inspector.close();
await Promise.all(nodes.map((node) => node.stop()));
process.exit(0);
