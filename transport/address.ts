import { isIPv6 } from "node:net";
import { describeValue } from "../core/describe-value.ts";
import { throwInvalidInput } from "../core/errors.ts";

export const DEFAULT_ROUTER_ADDRESS = "127.0.0.1:7400";
export const DEFAULT_NODE_ADDRESS = "127.0.0.1:0";
export const MAX_PORT = 65_535;

export function parseAddress(address: string): { host: string; port: number } {
  const match = /^([\w.-]+|\[[\da-f:.]+\]):(\d{1,5})$/i.exec(address);
  if (!match || Number(match[2]) > MAX_PORT) {
    throwInvalidInput(
      `${describeValue(address)} is not an address; expected HOST:PORT, such as ${DEFAULT_ROUTER_ADDRESS}`,
    );
  }
  return { host: match[1]!, port: Number(match[2]) };
}

/** Distinguishes HOST:PORT from HOST, which may be an IPv6 address without brackets. */
export const hasPort = (address: string) => !isIPv6(address) && /:\d+$/.test(address);

export function isWildcard(host: string): boolean {
  return host === "0.0.0.0" || host === "[::]";
}

/** Returns `host` as it is written in HOST:PORT: an IPv6 address gets brackets. */
export const formatHost = (host: string) => (isIPv6(host) ? `[${host}]` : host);

export const stripIpv6Brackets = (host: string) => host.replace(/^\[|\]$/g, "");
