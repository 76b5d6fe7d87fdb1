/** Selects an adapter by URL. Adapters are imported on demand, so a process loads only the client library that it uses. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { getErrorMessage, ShardlingError, throwInvalidInput } from "../core/errors.ts";
import { type Log, type Runtime, silentLog } from "../core/runtime.ts";
import { escapeUnprintable, quote } from "../core/text.ts";
import { ChecksummedStore } from "./checksummed-store.ts";
import type { ConnectionOptions } from "./connection-options.ts";
import type { Store } from "./store.ts";

export const DEFAULT_STORE_URL = "file:.shardling";

export interface OpenStoreOptions {
  /** The namespace of one cluster in a shared store. */
  cluster?: string | undefined;
  log?: Log | undefined;
  /** Allows sending credentials to a non-loopback host without TLS. */
  insecure?: boolean | undefined;
  /** If false, opening an embedded store that does not exist fails instead of creating its directory. */
  create?: boolean | undefined;
  /** See `ConnectionOptions`. */
  tickRuntime?: Runtime | undefined;
}

/** The destination of domain events that a store provides. */
export interface StoreEventStream {
  publish(entityType: string, idText: string, eventId: string, json: string): Promise<void>;
  close(): Promise<void>;
}

const isNatsUrl = (url: string) => url.startsWith("nats:");

function resolveConnectionOptions(options: OpenStoreOptions): ConnectionOptions {
  const { cluster = "default", log = silentLog, insecure = false, tickRuntime } = options;
  return { cluster, log, insecure, tickRuntime };
}

/** Each call opens a new connection. */
export async function openStore(url: string, options: OpenStoreOptions = {}): Promise<ChecksummedStore> {
  const connectionOptions = resolveConnectionOptions(options);
  const { cluster } = connectionOptions;
  if (!/^[a-z0-9-]{1,32}$/.test(cluster))
    throwInvalidInput(`cluster name ${quote(cluster)} must be 1 to 32 characters from a-z, 0-9 and "-"`);
  if (url === "") {
    throwInvalidInput(
      "no store is set; set --store or SHARDLING_STORE to file:DIR, nats://HOST:PORT or postgres://HOST/DATABASE " +
        "(in a container, DIR must be on a mounted volume)",
    );
  }
  try {
    return new ChecksummedStore(await openAdapter(url, connectionOptions, options.create ?? true));
  } catch (error) {
    throw new ShardlingError(
      error instanceof ShardlingError ? error.code : "unavailable",
      `cannot open store ${quote(redactCredentials(url))}: ${escapeUnprintable(getErrorMessage(error))}`,
    );
  }
}

/** Returns undefined if the store at `url` has no event stream. The stream connects on its first `publish`. */
export function createEventStream(url: string, options: OpenStoreOptions = {}): StoreEventStream | undefined {
  if (!isNatsUrl(url)) return undefined;
  let stream: Promise<StoreEventStream> | undefined;
  const loadStream = async () => {
    const { EventStream } = await import("./nats/event-stream.ts");
    return new EventStream(url, resolveConnectionOptions(options));
  };
  return {
    publish: async (...event) => (await (stream ??= loadStream())).publish(...event),
    close: async () => (await stream?.catch(() => undefined))?.close(),
  };
}

async function openAdapter(url: string, options: ConnectionOptions, mayCreate: boolean): Promise<Store> {
  if (url.startsWith("file:")) {
    const { cluster, log } = options;
    const directory = parseFileUrl(url);
    if (!mayCreate && !existsSync(join(directory, cluster)))
      throwInvalidInput(`no node has run on this store as cluster ${quote(cluster)}`);
    const { openSqlite } = await import("./sqlite/open-sqlite.ts");
    return openSqlite(directory, cluster, log);
  }
  if (isNatsUrl(url)) {
    const { openNats } = await import("./nats/open-nats.ts");
    return openNats(url, options);
  }
  if (/^postgres(ql)?:/.test(url)) {
    const { openPostgres } = await import("./postgres/open-postgres.ts");
    return openPostgres(url, options);
  }
  throwInvalidInput("a store URL is file:DIR, nats://HOST:PORT or postgres://HOST:PORT/DATABASE");
}

/** Returns the directory. */
function parseFileUrl(url: string): string {
  if (url.startsWith("file:///")) return fileURLToPath(url);
  const directory = url.slice("file:".length);
  if (directory !== "" && !directory.startsWith("//")) return directory;
  throwInvalidInput("expected file:DIR or file:///ABSOLUTE/DIR");
}

/** May remove more than the credentials: the URL may be malformed, and a password may contain any character. */
function redactCredentials(url: string): string {
  if (/^file:(?!\/\/[^/])/.test(url)) return url;
  return url
    .replace(/password=.*/is, "")
    .replace(/^([a-z+]+:\/\/)?.*@/is, "$1")
    .replace(/[?#\s].*|(?<=\/\/[^[]*:)(?!\d+\b).*/s, "");
}
