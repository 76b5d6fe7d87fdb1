import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { ClientConfig } from "pg";
import { getErrorMessage, throwInvalidInput } from "../../core/errors.ts";
import { assertCredentialsProtected } from "../connection-options.ts";
import type { PostgresTarget } from "./url.ts";

/** The file that `pg` reads if it has no other password. */
function getPgpassPath({ PGPASSFILE, APPDATA = ".", HOME = "." } = process.env): string {
  if (PGPASSFILE) return PGPASSFILE;
  return process.platform === "win32" ? join(APPDATA, "postgresql", "pgpass.conf") : join(HOME, ".pgpass");
}

async function readPasswordFile(path: string): Promise<string> {
  try {
    return (await readFile(path, "utf8")).trim();
  } catch (error) {
    return throwInvalidInput(`cannot read password-file: ${getErrorMessage(error)}`);
  }
}

/** Returns the `password` option for `pg`. Throws if a password from any source could cross a network without TLS. */
export function resolvePassword(target: PostgresTarget, insecure: boolean): ClientConfig["password"] {
  const { config, passwordFile } = target;
  const assertProtected = (hasCredentials: boolean) =>
    assertCredentialsProtected(
      {
        // A host that starts with "/" is the directory of a Unix socket.
        hosts: config.host.startsWith("/") ? [] : [config.host],
        hasCredentials,
        requiresTls: config.ssl !== false,
        tlsOption: "?sslmode=verify-full",
      },
      insecure,
    );
  const password = passwordFile
    ? () => readPasswordFile(passwordFile)
    : target.password || process.env.PGPASSWORD;
  const hasCredentials = Boolean(password) || existsSync(getPgpassPath());
  assertProtected(hasCredentials);
  if (hasCredentials) return password;
  // A function keeps `pg` from using a pgpass file that is created after this check.
  return () =>
    throwInvalidInput("the server requires a password; set it in the URL, in password-file or in PGPASSWORD");
}
