import { readFileSync } from "node:fs";
import type { ClientConfig } from "pg";
import { throwInvalidInput } from "../../core/errors.ts";
import { decodeUrlComponent } from "../connection-options.ts";

const INVALID_URL_MESSAGE =
  "expected postgres://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode the user and password";
const TLS_FIELD_BY_OPTION = { sslrootcert: "ca", sslcert: "cert", sslkey: "key" };
const TLS_OPTION_NAMES = ["sslmode", ...Object.keys(TLS_FIELD_BY_OPTION)];
const OPTION_NAMES = [...TLS_OPTION_NAMES, "password-file"];
/** No mode falls back to plaintext. Unlike in libpq, "require" verifies the certificate. */
const SSL_MODES = ["verify-full", "require", "no-verify", "disable"];

type TlsConfig = Exclude<ClientConfig["ssl"], undefined>;

export interface PostgresTarget {
  config: ClientConfig & { host: string; ssl: TlsConfig };
  /** Empty if the URL has none. */
  password: string;
  passwordFile: string | undefined;
}

/** No error quotes the URL, because any part of a malformed one may be a password. */
export function parsePostgresUrl(text: string): PostgresTarget {
  const url = URL.parse(text) ?? throwInvalidInput(INVALID_URL_MESSAGE);
  // A password with a bare "/", "?" or "#" would be read as a host and a path, and sent to that host.
  if (url.hostname === "" || url.hash !== "" || (url.pathname + url.search).includes("@"))
    throwInvalidInput(INVALID_URL_MESSAGE);
  const options = url.searchParams;
  if (options.keys().some((name) => !OPTION_NAMES.includes(name)))
    throwInvalidInput(`the only options are ${OPTION_NAMES.join(", ")}`);
  const passwordFile = options.get("password-file") ?? undefined;
  if (passwordFile === "") throwInvalidInput("password-file must be a path");
  const config = {
    host: decodeUrlComponent(url.hostname).replace(/^\[(.*)\]$/, "$1"),
    port: Number(url.port || 5432),
    user: decodeUrlComponent(url.username),
    database: decodeUrlComponent(url.pathname.slice(1)),
    ssl: TLS_OPTION_NAMES.some((name) => options.has(name))
      ? parseTlsOptions(options)
      : parseTlsEnvironment(),
  };
  return { config, password: decodeUrlComponent(url.password), passwordFile };
}

/** Resolved here and not by `pg`, so that the credentials check and every connection use the same setting. */
function parseTlsEnvironment(): TlsConfig {
  const mode = process.env.PGSSLMODE ?? "";
  if (mode === "no-verify") return { rejectUnauthorized: false };
  return ["prefer", "require", "verify-ca", "verify-full"].includes(mode);
}

function parseTlsOptions(options: URLSearchParams): TlsConfig {
  const mode = options.get("sslmode") ?? "verify-full";
  if (!SSL_MODES.includes(mode)) throwInvalidInput(`sslmode must be one of ${SSL_MODES.join(", ")}`);
  if (mode === "disable") return false;
  const files = Object.entries(TLS_FIELD_BY_OPTION)
    .filter(([option]) => options.has(option))
    .map(([option, field]) => [field, readFileSync(options.get(option)!, "utf8")] as const);
  return { ...Object.fromEntries(files), rejectUnauthorized: mode !== "no-verify" };
}
