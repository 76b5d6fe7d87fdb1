import { isIPv4 } from "node:net";

/** Decides by spelling alone, because DNS results can change. An IPv6 `host` may have brackets. */
export function isLoopback(host: string): boolean {
  return ["localhost", "::1", "[::1]"].includes(host) || (isIPv4(host) && host.startsWith("127."));
}
