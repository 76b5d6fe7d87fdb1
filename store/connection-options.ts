import { throwInvalidInput } from "../core/errors.ts";
import { isLoopback } from "../core/loopback.ts";
import type { Log, Runtime } from "../core/runtime.ts";

/** The options of an adapter that connects to a server. */
export interface ConnectionOptions {
  cluster: string;
  log: Log;
  /** Allows sending credentials to a non-loopback host without TLS. */
  insecure: boolean;
  /** Schedules the ticks that timeouts are counted in (see tick.ts), and no other timer. Tests use it to scale timeouts. */
  tickRuntime?: Runtime | undefined;
}

export interface ConnectionSecurity {
  hosts: string[];
  hasCredentials: boolean;
  requiresTls: boolean;
  /** The URL option that requires TLS, for the error message. */
  tlsOption: string;
}

/** Call before opening any socket. The message omits the host, which in a malformed URL may be part of a password. */
export function assertCredentialsProtected(connection: ConnectionSecurity, insecure: boolean): void {
  const { hosts, hasCredentials, requiresTls, tlsOption } = connection;
  if (insecure || !hasCredentials || requiresTls || hosts.every(isLoopback)) return;
  throwInvalidInput(
    "the store's credentials would be sent to a non-loopback host without TLS; " +
      `add ${tlsOption} to the URL or, on a trusted network, pass --insecure`,
  );
}

/** The message omits `text`, which may be a password. */
export function decodeUrlComponent(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return throwInvalidInput('invalid percent-encoding; encode "%" in a user, password or path as %25');
  }
}
