import { throwInvalidInput } from "../../core/errors.ts";
import { assertCredentialsProtected, decodeUrlComponent } from "../connection-options.ts";

export interface Address {
  host: string;
  port: number;
}

export interface NatsTarget {
  addresses: Address[];
  credentials: { user?: string; pass?: string; token?: string };
  replicas: number | undefined;
  /** Accepts a server that does not report its `sync_interval`, or whose version has a durability defect. */
  isDurabilityAssumed: boolean;
  /** Accepts that a stream with 1 replica can store part of an atomic batch when its storage fills. */
  allowsSingleReplicaBatches: boolean;
  /** Files are read for each new session, so secrets can be rotated. */
  passwordFile: string | undefined;
  tokenFile: string | undefined;
  credsFile: string | undefined;
  tls: { caFile?: string; certFile?: string; keyFile?: string } | undefined;
}

const DEFAULT_PORT = 4222;
const PATH_PATTERN = /./;
const PATTERN_BY_OPTION = new Map([
  ["replicas", /^[1-5]$/],
  ["tls", /^true$/],
  ["durability", /^assumed$/],
  ["single-replica-batches", /^allow$/],
  ...["tls-ca", "tls-cert", "tls-key", "password-file", "token-file", "creds"].map(
    (name) => [name, PATH_PATTERN] as const,
  ),
]);
const URL_PATTERN = /^nats:\/\/(?:([^:]*):(.*)@)?([^/?@]*)\/?(?:\?([^@]*))?$/s;
const ADDRESS_PATTERN = /^(?:([\w.-]+)|\[([\da-f:.]+)\])(?::(\d{1,5}))?$/i;

/** No error quotes the URL, because any part of a malformed one may be a password. */
export function parseNatsUrl(url: string): NatsTarget {
  const [, user, password = "", hosts = "", query] = URL_PATTERN.exec(url) ?? [];
  const addresses = hosts.split(",").map(parseAddress);
  const options = parseOptions(query);
  const files = { caFile: options["tls-ca"], certFile: options["tls-cert"], keyFile: options["tls-key"] };
  const tlsFiles = Object.entries(files).filter(([, path]) => path !== undefined);
  return {
    addresses,
    credentials: user === undefined ? {} : decodeCredentials(user, password),
    replicas: options.replicas === undefined ? undefined : Number(options.replicas),
    isDurabilityAssumed: options.durability !== undefined,
    allowsSingleReplicaBatches: options["single-replica-batches"] !== undefined,
    passwordFile: options["password-file"],
    tokenFile: options["token-file"],
    credsFile: options.creds,
    tls: options.tls || tlsFiles.length > 0 ? Object.fromEntries(tlsFiles) : undefined,
  };
}

/** As `parseNatsUrl`, but throws if credentials would cross a network without TLS, unless `insecure` is set. */
export function parseProtectedUrl(url: string, insecure: boolean): NatsTarget {
  const target = parseNatsUrl(url);
  const { addresses, credentials, passwordFile, tokenFile, credsFile, tls } = target;
  const secrets = [credentials.pass, credentials.token, passwordFile, tokenFile, credsFile];
  assertCredentialsProtected(
    {
      hosts: addresses.map(({ host }) => host),
      hasCredentials: secrets.some((secret) => secret !== undefined),
      requiresTls: tls !== undefined,
      tlsOption: "tls=true",
    },
    insecure,
  );
  return target;
}

function decodeCredentials(user: string, password: string): NatsTarget["credentials"] {
  const secret = decodeUrlComponent(password);
  return user === "" ? { token: secret } : { user: decodeUrlComponent(user), pass: secret };
}

function parseOptions(query: string | undefined): Record<string, string | undefined> {
  const entries = (query?.split("&") ?? []).map((option) => {
    const [name = "", value = ""] = option.split(/=(.*)/s);
    if (PATTERN_BY_OPTION.get(name)?.test(value)) return [name, decodeUrlComponent(value)] as const;
    return throwInvalidInput(
      "the options are ?replicas=N, with N from 1 to 5, durability=assumed, single-replica-batches=allow, " +
        "tls=true, and the paths tls-ca, tls-cert, tls-key, password-file, token-file and creds",
    );
  });
  return Object.fromEntries(entries);
}

function parseAddress(text: string): Address {
  const [, name, ipv6, portText = DEFAULT_PORT] = ADDRESS_PATTERN.exec(text) ?? [];
  const host = name ?? ipv6;
  const port = Number(portText);
  if (host !== undefined && port > 0 && port < 65536) return { host, port };
  return throwInvalidInput("expected nats://[USER:PASSWORD@]HOST:PORT[,HOST:PORT…]");
}
