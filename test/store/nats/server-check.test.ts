import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { findUnsafeReason } from "../../../store/nats/server-check.ts";
import { openStore } from "../../../store/open-store.ts";

test.each([
  ["2.12.0", true],
  ["2.14.5", true],
  ["2.14.10", true],
  ["2.14.11", false],
  ["2.15.0", true],
  ["2.15.3", true],
  ["2.15.4-RC.1", true],
  ["2.15.4", false],
  ["2.16.0", false],
  ["3.0.0", false],
])("a syncing nats-server %s needs durability=assumed: %s", (version, hasDefect) => {
  const config = { sync_always: true, store_dir: "/data/jetstream" };
  const report = {
    server: { name: "s1", id: "1", ver: version },
    data: { storage: 0, reserved_storage: 0, config },
  };
  expect(findUnsafeReason(report, false)).toEqual(
    hasDefect ? expect.stringContaining(`version ${version}`) : undefined,
  );
  expect(findUnsafeReason(report, true)).toBeUndefined();
});

test("a server without atomic batches is rejected, naming its version", async () => {
  const server = createServer((socket) => {
    socket.on("error", () => {});
    socket.write(`INFO ${JSON.stringify({ server_name: "old", version: "2.11.9", max_payload: 4096 })}\r\n`);
    socket.on("data", (data) => data.includes("PING\r\n") && socket.write("PONG\r\n"));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  await expect(
    openStore(`nats://127.0.0.1:${(server.address() as AddressInfo).port}?durability=assumed`),
  ).rejects.toThrow('nats-server "old" has version 2.11.9, and atomic batches need 2.12');
});
