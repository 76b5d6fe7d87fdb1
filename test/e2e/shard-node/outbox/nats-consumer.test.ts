import { jetstream } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { expect, onTestFinished, test } from "vitest";
import { compositeIdEntity, EDGE_CASE_IDS, stringIdEntity } from "../../../fixtures/edge-case-ids.ts";
import { reporter } from "../../../fixtures/reporter.ts";
import { startCluster } from "../../../harness/in-process-cluster.ts";
import { isNatsAvailable, startNats } from "../../../support/nats.ts";
import { waitUntil } from "../../../support/wait-until.ts";

test.skipIf(!isNatsAvailable)(
  "a plain NATS consumer reads events from JetStream, for any entity id",
  async () => {
    const nats = await startNats();
    onTestFinished(() => nats.stop());
    const cluster = await startCluster({
      entities: [reporter, stringIdEntity, compositeIdEntity],
      storeUrl: nats.url,
      nodeOptions: { store: nats.url },
    });
    await cluster.client.entity(reporter, "alice").report([{ on: new Date(0), cents: 5n }, 2, 3]);
    await Promise.all(EDGE_CASE_IDS.map(({ type, id }) => cluster.client.entity(type, id).announce()));

    const connection = await connect({ servers: nats.servers[0].address });
    onTestFinished(() => connection.close());
    const consumer = await waitUntil(() => jetstream(connection).consumers.get("SHARDLING-EVENTS_default"));
    const messages = [];
    for await (const message of await consumer.fetch({
      max_messages: 3 + EDGE_CASE_IDS.length,
      expires: 15_000,
    }))
      messages.push({
        subject: message.subject,
        id: message.headers?.get("Nats-Msg-Id"),
        body: message.json<any>(),
      });

    const aliceMessages = messages.filter(
      ({ subject }) => subject === "shardling-events.default.reporter.alice",
    );
    expect(aliceMessages.map(({ body }) => body.event)).toEqual([
      { on: "1970-01-01T00:00:00.000Z", cents: "5" },
      2,
      3,
    ]);
    expect(aliceMessages[0].body).toMatchObject({
      id: aliceMessages[0].id,
      entity: { type: "reporter", id: "alice" },
    });
    const otherMessages = messages.filter((message) => !aliceMessages.includes(message));
    expect(new Set(otherMessages.map(({ body }) => body.entity.id))).toEqual(
      new Set(EDGE_CASE_IDS.map(({ id }) => id)),
    );
    expect(new Set(otherMessages.map(({ subject }) => subject)).size).toBe(EDGE_CASE_IDS.length);
    for (const { subject } of otherMessages)
      expect(subject).toMatch(/^shardling-events\.default\.\w+\.[\w=-]+$/);
  },
);
