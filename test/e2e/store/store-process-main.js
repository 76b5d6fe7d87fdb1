/** A process that uses a store: store-process-main.js ROLE URL. It prints "ready", and starts at the first line of input. */
import { once } from "node:events";
import { statSync, writeSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { systemRuntime } from "../../../dist/core/runtime.js";
import { openStore } from "../../../dist/store/open-store.js";
import { ABSENT } from "../../../dist/store/store.js";

const [role, url] = process.argv.slice(2);
const recordsPath = `${url.slice("file:".length)}/default/data/records.sqlite`;
/** As `TickClock`, which this file would have to load from source. */
const tickRuntime = {
  ...systemRuntime,
  setTimeout: (delayMs, callback) => systemRuntime.setTimeout(5 * delayMs, callback),
};
const blockForever = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
const printLine = (line) => writeSync(1, `${line}\n`);

async function incrementCount(store, key = "count") {
  for (;;) {
    const stored = await store.get(key);
    const nextCount = Number(stored?.value ?? 0) + 1;
    if ((await store.put(key, `${nextCount}`, stored?.revision ?? ABSENT)).outcome === "accepted")
      return nextCount;
  }
}

const roles = {
  async "increment-once"() {
    const store = await openStore(url, { tickRuntime });
    store.watch("count", () => {});
    printLine(await incrementCount(store));
    await store.close();
  },
  async "increment-forever"() {
    const store = await openStore(url, { tickRuntime });
    for (;;) printLine(await incrementCount(store));
  },
  /** A cluster record is written to its row, not to the journal. */
  async "increment-row-forever"() {
    const store = await openStore(url, { tickRuntime });
    for (;;) printLine(await incrementCount(store, "cluster/count"));
  },
  /** Each commit moves 1 between 2 accounts and creates a receipt, whose key is printed. */
  async "transfer-forever"() {
    const store = await openStore(url, { tickRuntime });
    for (let round = 0; ; round++) {
      const keys = [round % 5, 5 + ((round + process.pid) % 3)].map((index) => `account/${index}`);
      const accounts = await Promise.all(keys.map((key) => store.get(key)));
      const receiptKey = `receipt/${process.pid}-${round}`;
      const { outcome } = await store.commit([
        ...accounts.map((stored, index) => ({
          kind: "put",
          key: keys[index],
          // Large, so that the journal is copied and wraps around during the test.
          value: `${Number(stored?.value ?? 0) + (index ? 1 : -1)}`.padEnd(200_000),
          expected: stored?.revision ?? ABSENT,
        })),
        { kind: "put", key: receiptKey, value: "", expected: ABSENT },
      ]);
      if (outcome === "accepted") printLine(receiptKey);
    }
  },
  async "open-repeatedly"() {
    for (let round = 0; round < 40; round++) await (await openStore(url, { tickRuntime })).close();
  },
  async "block-while-writing"() {
    const store = await openStore(url, { tickRuntime });
    await store.put("blocked/first", "x", ABSENT);
    for (let index = 0; index < 2000; index++) void store.put(`blocked/${index}`, "x", ABSENT);
    await new Promise(setImmediate);
    printLine("blocking");
    blockForever();
  },
  /** Release 0.1 starts every connection with this read of `opening`. */
  async "open-as-release-0.1"() {
    const { open } = await import("lmdb");
    const opening = open({
      path: `${url.slice("file:".length)}/default/opening`,
      noSubdir: true,
      maxReaders: 4096,
    });
    const transaction = opening.useReadTransaction();
    opening.get(0, { transaction });
    transaction.done();
    opening.resetReadTxn();
    printLine(process.pid);
    blockForever();
  },
  async "hold-write-lock"() {
    using lock = new DatabaseSync(`${recordsPath}.journal.lock`, { timeout: 10_000 });
    lock.exec("BEGIN IMMEDIATE");
    printLine("locked");
    blockForever();
  },
  async "overwrite-large-value"() {
    const store = await openStore(url, { tickRuntime });
    let revision = ABSENT;
    for (let round = 0; round < 100; round++)
      ({ revision } = await store.put(`report/${process.pid}`, `${round % 10}`.repeat(400_000), revision));
    printLine(statSync(`${recordsPath}-wal`).size);
    await store.close();
  },
};

printLine("ready");
await once(process.stdin, "data");
process.stdin.destroy();
await roles[role]();
