import { expect, test } from "vitest";
import { getProxyRenewalIntervalMs } from "../../../shard-node/fault-isolation/watchdog-protocol.ts";

test("the watchdog renews 5 times per lease, and at least every second", () => {
  expect([2000, 30_000].map(getProxyRenewalIntervalMs)).toEqual([400, 1000]);
});
