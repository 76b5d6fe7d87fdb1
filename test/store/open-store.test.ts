import { chmodSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseNatsUrl } from "../../store/nats/url.ts";
import { openStore } from "../../store/open-store.ts";
import { reservePorts } from "../support/reserve-ports.ts";
import { createStoreDirectory } from "./test-store.ts";

test.each([
  ["", "file:DIR, nats://"],
  ["./data", "file:DIR, nats://"],
  ["redis://me:hunter2@127.0.0.1", "file:DIR, nats://"],
  ["me:hunter2@127.0.0.1", "file:DIR, nats://"],
  ["file:", "expected file:DIR"],
  ["file://me:hunter2@host/dir", "expected file:DIR"],
  ["nats://", "expected nats://"],
  ["nats://me:hunter2", "expected nats://"],
  ["nats://hunter2@127.0.0.1", "expected nats://"],
  ["nats://me:hunter2@127.0.0.1:99999", "expected nats://"],
  ["nats://me:hunter2@127.0.0.1,\n", "expected nats://"],
  ["nats://me:hunter2%@127.0.0.1", "%25"],
  ["nats://127.0.0.1?replicas=0", "?replicas=N"],
  ["nats://127.0.0.1?password=hunter2", "?replicas=N"],
  ["password=hunter2 host=127.0.0.1", "or postgres://"],
  ["postgres://", "expected postgres://"],
  ["postgres:///db", "expected postgres://"],
  ["postgres://me:hunter2", "expected postgres://"],
  ["postgres://me:hunter2/x@127.0.0.1/db", "percent-encode"],
  ["postgres://me:1/hunter2@127.0.0.1/db", "percent-encode"],
  ["postgres://me:1#hunter2@127.0.0.1/db", "percent-encode"],
  ["postgres://me:hunter2%@127.0.0.1/db", "%25"],
  ["postgres://me:hunter2@127.0.0.1:99999/db", "expected postgres://"],
  ["postgres://127.0.0.1/db?password=a@hunter2", "expected postgres://"],
  ["postgresql://127.0.0.1/db?password=hunter2", "the only options are sslmode"],
  ["postgres://me:hunter2@127.0.0.1/db?sslmode=prefer", "sslmode must be one of"],
])("the URL %j is rejected with a 1-line error that has no password", async (url, advice) => {
  const error = await openStore(url).catch((thrown) => thrown);
  expect(error.code).toBe("invalid_input");
  expect(error.message).toContain(advice);
  expect(error.message).not.toMatch(/hunter2|\n/);
});

test("parseNatsUrl returns the credentials, servers and replicas", () => {
  expect(parseNatsUrl("nats://m%65:p@ss:w/rd@a.example:1,[::1]/?replicas=5")).toEqual({
    credentials: { user: "me", pass: "p@ss:w/rd" },
    addresses: [
      { host: "a.example", port: 1 },
      { host: "::1", port: 4222 },
    ],
    replicas: 5,
    isDurabilityAssumed: false,
    allowsSingleReplicaBatches: false,
  });
});

test.each(["", "Upper", "../up", "a.b", "x".repeat(33)])(
  "the cluster name %j is rejected",
  async (cluster) => {
    await expect(openStore(`file:${createStoreDirectory()}`, { cluster })).rejects.toThrow("cluster name");
  },
);

test("a path that is a file is rejected", async () => {
  const path = join(createStoreDirectory(), "file");
  writeFileSync(path, "");
  await expect(openStore(`file:${path}`)).rejects.toThrow("a component of the path is not a directory");
});

test.skipIf(process.getuid?.() === 0)("an unwritable directory is rejected", async () => {
  const directory = createStoreDirectory();
  chmodSync(directory, 0o500);
  await expect(openStore(`file:${directory}`)).rejects.toThrow("permission denied");
});

test("the error for a closed port names the port, and not the password", async () => {
  const [port] = await reservePorts(1);
  await expect(openStore(`nats://me:hunter2@127.0.0.1:${port}`)).rejects.toThrow(
    `cannot open store "nats://127.0.0.1:${port}": no server is reachable: ECONNREFUSED`,
  );
});
