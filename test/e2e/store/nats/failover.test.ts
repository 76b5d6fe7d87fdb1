/** A cluster drops requests while it elects a leader, so those phases run with the default tick duration. */
import { describe, vi } from "vitest";
import { silentLog } from "../../../../core/runtime.ts";
import { ABSENT } from "../../../../store/store.ts";
import { TICK_MS } from "../../../../store/tick.ts";
import { getAcceptedRevision } from "../../../store/contract/store-contract.ts";
import { createNatsUrl, isNatsAvailable } from "../../../support/nats.ts";
import { test } from "../server-fixtures.ts";

const POLL_OPTIONS = { timeout: 40_000 };

describe.runIf(isNatsAvailable).concurrent("leader failure in a cluster of 3 NATS servers", () => {
  test("a leader without its quorum serves a peek but not a get", async ({
    clock,
    connectStore,
    createNats,
    expect,
  }) => {
    const nats = await createNats({}, 3);
    const revision = getAcceptedRevision(
      await (await clock.runWithTickMs(TICK_MS, () => connectStore(nats.url))).put("k", "v", ABSENT),
    );
    const leader = await nats.waitForLeader();
    const store = await connectStore(leader.url);
    for (const server of nats.servers) if (server !== leader) server.pause();
    // SIGSTOP is delivered asynchronously.
    let probeCount = 0;
    const writeProbe = async () => (await store.put(`probe${++probeCount}`, "", ABSENT)).outcome;
    await clock.runWithTickMs(TICK_MS, () => expect.poll(writeProbe, POLL_OPTIONS).toBe("unknown"));
    const gets = Promise.allSettled([store.get("k"), store.get("absent")]);
    expect(await store.peek("k")).toEqual({ value: "v", revision });
    const results = await clock.runWithTickMs(TICK_MS, () => gets);
    expect(results.map(({ status }) => status)).toEqual(["rejected", "rejected"]);
  });

  test("a client disconnects from a paused leader, and its retried write commits once", async ({
    clock,
    connectStore,
    createNats,
    expect,
  }) => {
    const nats = await createNats({}, 3);
    const revision = getAcceptedRevision(
      await (await clock.runWithTickMs(TICK_MS, () => connectStore(nats.url))).put("k", "old", ABSENT),
    );
    const leader = await nats.waitForLeader();
    const followers = nats.servers.filter((server) => server !== leader);
    const warn = vi.fn();
    // A store connects to the first server that responds.
    const store = await vi.waitFor(async () => {
      const url = createNatsUrl(...[leader, ...followers].map(({ address }) => address));
      const info = vi.fn();
      const store = await connectStore(url, { log: { ...silentLog, warn, info } });
      expect(info.mock.calls[0][0].server).toBe(leader.name);
      return store;
    }, POLL_OPTIONS);
    leader.pause();
    const writeNewValue = async () => (await store.put("k", "new", revision)).outcome;
    await clock.runWithTickMs(TICK_MS, () => expect.poll(writeNewValue, POLL_OPTIONS).not.toBe("unknown"));
    expect(warn.mock.calls.map(([fields]) => fields)).toContainEqual(
      expect.objectContaining({
        port: leader.port,
        reason: expect.stringMatching(/^the server sent no response for \d+ ms$/),
      }),
    );
    const stored = await store.get("k");
    expect(stored?.value).toBe("new");

    leader.resume();
    await clock.runWithTickMs(TICK_MS, async () => {
      const oldLeaderStore = await connectStore(leader.url);
      expect(await vi.waitFor(() => oldLeaderStore.get("k"), POLL_OPTIONS)).toEqual(stored);
    });
  });
});
