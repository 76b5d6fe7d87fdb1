import { createInterface } from "node:readline";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { chatRoom } from "../../fixtures/chat-room.ts";
import { useSharedCluster } from "../../harness/in-process-cluster.ts";
import { openHttpRequest, sendHttpRequest } from "../../support/http-requests.ts";

const cluster = useSharedCluster({ entities: [chatRoom] });
let address: string;
beforeAll(async () => {
  address = (await cluster.addRouter({ http: "127.0.0.1:0" })).httpAddress!;
});

/** Resolves once the headers have arrived, to a function that reads the fields of 1 event. */
async function openStream(path: string, headers: Record<string, string> = {}) {
  const response = await openHttpRequest(address, `/v1/entities/room/${path}`, { method: "GET", headers });
  expect(response.headers["content-type"]).toBe("text/event-stream");
  const reader = createInterface({ input: response });
  onTestFinished(() => {
    reader.close();
    response.destroy();
  });
  const lines = reader[Symbol.asyncIterator]();
  return async () => {
    const fields: Record<string, string> = {};
    for (let line; (line = (await lines.next()).value) || !fields.data;) {
      const [, name, value] = /^(\w+): (.*)$/.exec(line) ?? [];
      if (name) fields[name] = value!;
    }
    return fields;
  };
}

test("entries are server-sent events, and Last-Event-ID resumes after one unless the entity was deleted", async () => {
  const room = cluster.client.entity(chatRoom, "a");
  const readEvent = await openStream("a/messages/subscribe");
  await room.post([{ text: "a" }, 5n]);
  const { id, data } = await readEvent();
  expect([id, data]).toEqual([expect.stringMatching(/:0$/), '{"text":"a"}']);
  const secondEvent = await readEvent();
  expect(secondEvent).toEqual({ id: id!.replace(/0$/, "1"), data: '"5"' });

  const headers = { "last-event-id": id! };
  expect(await (await openStream("a/messages/subscribe?start=0", headers))()).toEqual(secondEvent);
  expect(await (await openStream("a/messages/subscribe?start=1"))()).toEqual(secondEvent);

  await room.remove(false);
  expect(await readEvent()).toEqual({ event: "error", data: expect.stringContaining("out_of_range") });
  await room.post(["x", "y"]);
  const path = "/v1/entities/room/a/messages/subscribe";
  expect((await sendHttpRequest(address, path, { method: "GET", headers })).status).toBe(410);
});

test.for([
  ["auditLog/subscribe", 404],
  ["messages/subscribe?start=first", 400],
  ["messages/subscribe?after=1", 400],
  ["messages/subscribe?start=1", 410],
] as const)("%s has the status %i", async ([path, status]) => {
  expect((await sendHttpRequest(address, `/v1/entities/room/b/${path}`, { method: "GET" })).status).toBe(
    status,
  );
});
