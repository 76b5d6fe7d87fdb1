import type { Socket } from "node:net";
import type { Client } from "pg";
import { ShardlingError } from "../../core/errors.ts";
import { IdleTimeout } from "../../core/idle-timeout.ts";
import type { Runtime } from "../../core/runtime.ts";
import { TICK_MS } from "../tick.ts";

/** TLS replaces the socket during the handshake, so do not cache the result. */
export const getSocket = (client: Client) => client.connection.stream as Socket;

/** Runs `task`, and destroys the socket of `client` if it receives no bytes for `getTimeoutMs()`, rounded down to a tick. */
export async function runWithIdleTimeout<Result>(
  tickRuntime: Runtime,
  client: Client,
  getTimeoutMs: () => number,
  task: () => Promise<Result>,
): Promise<Result> {
  let lastBytesRead = getSocket(client).bytesRead;
  const idleTimeout = new IdleTimeout(tickRuntime, {
    tickMs: TICK_MS,
    getTimeoutMs: () => getTimeoutMs() - TICK_MS,
    onTick() {
      const { bytesRead } = getSocket(client);
      if (bytesRead !== lastBytesRead) idleTimeout.reset();
      lastBytesRead = bytesRead;
    },
    onTimeout: (idleMs) =>
      getSocket(client).destroy(
        new ShardlingError("timeout", `PostgreSQL sent no response for ${idleMs} ms`),
      ),
  });
  try {
    return await task();
  } finally {
    idleTimeout.stop();
  }
}
