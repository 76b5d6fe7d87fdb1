import { setMaxListeners } from "node:events";
import { readFile } from "node:fs/promises";
import { createConnection, isIPv6 } from "node:net";
import {
  connect,
  type ConnectionOptions,
  credsAuthenticator,
  type NatsConnection,
} from "@nats-io/transport-node";
import { getErrorMessage } from "../../core/errors.ts";
import { systemRuntime } from "../../core/runtime.ts";
import type { Address, NatsTarget } from "./url.ts";

const CONNECT_TIMEOUT_MS = 3000;
/** A handshake with TLS takes up to 3 times as long as the probe. */
const HANDSHAKE_TO_PROBE_RATIO = 3;
/** Added to the probe of `lastFailedAddress`, so that another server is preferred. */
const FAILED_ADDRESS_DELAY_MS = 100;

export interface ServerConnection {
  connection: NatsConnection;
  address: Address;
}

/**
 * Probes all addresses concurrently, and connects to the first server that sends its INFO message. The client library
 * would try them sequentially, wait for its timeout on a frozen server, and then leak that socket.
 */
export async function connectToFirstServer(
  target: NatsTarget,
  signal: AbortSignal,
  lastFailedAddress?: Address,
): Promise<ServerConnection> {
  const credentials = await readCredentials(target);
  const startMs = systemRuntime.now();
  const address = await selectAddress(target.addresses, signal, lastFailedAddress);
  const connection = await connect({
    servers: `${isIPv6(address.host) ? `[${address.host}]` : address.host}:${address.port}`,
    ...credentials,
    // Without `host`, the library verifies the certificate of an IP address against "localhost".
    ...(target.tls && {
      tls: { ...target.tls, host: address.host } as NonNullable<ConnectionOptions["tls"]>,
    }),
    name: "shardling",
    reconnect: false,
    ignoreClusterUpdates: true,
    timeout: CONNECT_TIMEOUT_MS + Math.ceil(HANDSHAKE_TO_PROBE_RATIO * (systemRuntime.now() - startMs)),
  });
  return { connection, address };
}

async function readCredentials(target: NatsTarget): Promise<ConnectionOptions> {
  const { credentials, passwordFile, tokenFile, credsFile } = target;
  const readSecret = (path: string, optionName: string) =>
    readFile(path, "utf8").then(
      (text) => text.trim(),
      (error: Error) =>
        Promise.reject(new Error(`cannot read the file of ${optionName}: ${getErrorCode(error)}`)),
    );
  return {
    ...credentials,
    ...(passwordFile && { pass: await readSecret(passwordFile, "password-file") }),
    ...(tokenFile && { token: await readSecret(tokenFile, "token-file") }),
    ...(credsFile && {
      authenticator: credsAuthenticator(Buffer.from(`${await readSecret(credsFile, "creds")}\n`)),
    }),
  };
}

function selectAddress(
  addresses: Address[],
  signal: AbortSignal,
  lastFailedAddress: Address | undefined,
): Promise<Address> {
  const controller = new AbortController();
  const probeSignal = AbortSignal.any([signal, controller.signal]);
  setMaxListeners(0, probeSignal);
  const probes = addresses.map((address) =>
    probeServer(address, address === lastFailedAddress ? FAILED_ADDRESS_DELAY_MS : 0, probeSignal),
  );
  return Promise.any(probes)
    .catch(({ errors }: AggregateError) => {
      throw new Error(`no server is reachable: ${errors.map(getErrorCode).join(", ")}`);
    })
    .finally(() => controller.abort());
}

/** Resolves `delayMs` after the server has sent its first bytes. */
function probeServer(address: Address, delayMs: number, signal: AbortSignal): Promise<Address> {
  return new Promise((resolve, reject) => {
    const socket = createConnection({ ...address, signal, timeout: CONNECT_TIMEOUT_MS });
    socket.on("error", reject);
    socket.once("timeout", () =>
      socket.destroy(new Error(`no NATS INFO message within ${CONNECT_TIMEOUT_MS} ms`)),
    );
    socket.once("end", () => socket.destroy(new Error("connection closed")));
    socket.once("data", () => {
      socket.destroy();
      systemRuntime.setTimeout(delayMs, () => resolve(address));
    });
  });
}

/** A system error's message contains the host or path, which in a malformed URL may be part of a password. */
function getErrorCode(error: NodeJS.ErrnoException): string {
  return error.code ?? getErrorMessage(error);
}
