import { ShardlingError, throwInvalidInput } from "../../core/errors.ts";
import { isLoopback } from "../../core/loopback.ts";
import { parseAddress } from "../address.ts";
import type { TlsOptions } from "./tls-options.ts";
import { isValidToken, TOKEN_FORMAT_MESSAGE } from "./tokens.ts";

/** How a process authenticates to the servers that it connects to, and how it verifies them. */
export interface ClientCredentials {
  /** A bearer token, or a function that returns one. The function is called for each connection, so tokens can rotate. */
  token?: string | (() => string) | undefined;
  /** Enables TLS. Pass `true` if the servers' certificates are signed by a public CA. Default: `false`. */
  tls?: boolean | TlsOptions | undefined;
  /** Allows sending `token` without TLS to a non-loopback address. Default: `false`. */
  insecure?: boolean | undefined;
}

/** Returns the authorization header for a connection to `address`, or undefined if there is no token. */
export function getAuthorizationHeader(
  { token, tls, insecure }: ClientCredentials,
  address: string,
): string | undefined {
  if (token === undefined) return undefined;
  if (!tls && insecure !== true && !isLoopback(parseAddress(address).host))
    throwInvalidInput(
      `the token would be sent to ${address} in plaintext; enable tls, or set insecure to allow it`,
    );
  const rawToken: unknown = typeof token === "function" ? token() : token;
  const trimmedToken = typeof rawToken === "string" ? rawToken.trim() : "";
  if (!isValidToken(trimmedToken)) throw new ShardlingError("unauthenticated", TOKEN_FORMAT_MESSAGE);
  return `Bearer ${trimmedToken}`;
}
