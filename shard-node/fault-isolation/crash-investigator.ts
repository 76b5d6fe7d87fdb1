/**
 * When a node leaves the table, every other node reads its crash records before it serves any of its shards.
 *
 *   report "blocked" or "exit"   quarantine the handler
 *   report "heap"                quarantine it if it was also a suspect of an earlier death, and otherwise isolate it
 *   attempts only                count a death for each; quarantine an isolated one for a cooldown
 *
 * Attempts alone are circumstantial, because SIGKILL leaves the same evidence. They cause a quarantine at the third death in a row.
 */
import {
  type Attempt,
  CRASH_RECORD_PREFIX,
  type CrashRecord,
  crashRecordCodec,
  getCrashRecordKey,
  parseIncarnation,
  writeCrashRecord,
} from "../../cluster/crash-records.ts";
import { hasMemberRecord } from "../../cluster/membership/member-records.ts";
import { COOLDOWN_MS, getHandlerKey, type QuarantineEntry } from "../../cluster/quarantine.ts";
import { decodeId } from "../../core/ids.ts";
import { retryWithBackoff } from "../../core/retry.ts";
import { createErrorLogger, type Log, type Runtime, type Timer } from "../../core/runtime.ts";
import { listRecords, readRecord } from "../../store/access/read-record.ts";
import type { Store } from "../../store/store.ts";
import { ISOLATION_DEATH_COUNT } from "./attempt-log.ts";
import type { QuarantineCache } from "./quarantine-cache.ts";

/** How long a dead node's records are kept, and its suspects are remembered. */
const RETENTION_MS = 10 * 60_000;
const LATE_REPORT_POLL_INTERVAL_MS = 1000;
const LATE_REPORT_POLL_COUNT = 15;
const READ_BACKOFF = { initialDelayMs: 20, maxDelayMs: 500, timeoutMs: 10_000 };

export interface InvestigatorServices {
  readonly runtime: Runtime;
  readonly store: Store;
  readonly log: Log;
  readonly codeVersion: string;
  readonly quarantine: Pick<QuarantineCache, "addCulprit">;
}

interface Evidence {
  incarnation: string;
}

/** Returns the attempt that ran apart from the others of its kind. If other attempts ran too, it takes 1 more death. */
function findIsolatedAttempt(attempts: Attempt[]): Attempt | undefined {
  const [isolated, ...others] = attempts.filter(({ deathCount }) => deathCount >= ISOLATION_DEATH_COUNT);
  if (!isolated || others.length > 0) return undefined;
  return attempts.length === 1 || isolated.deathCount > ISOLATION_DEATH_COUNT ? isolated : undefined;
}

export class CrashInvestigator {
  /** By handler key: how many nodes in a row have died while running it. */
  readonly suspects = new Map<string, Evidence & { deathCount: number }>();
  private readonly services: InvestigatorServices;
  /** By handler key. Unlike `suspects`, a run with a harmless argument does not clear it. */
  private readonly heapSuspects = new Map<string, Evidence>();
  private readonly timers = new Set<Timer>();
  private readonly abortController = new AbortController();

  constructor(services: InvestigatorServices) {
    this.services = services;
  }

  /** For a node that has just joined: learns the suspects of the deaths that other nodes have investigated. */
  async loadSuspects(excludedIncarnations: ReadonlySet<string>): Promise<void> {
    const { store } = this.services;
    const records = await listRecords(store, CRASH_RECORD_PREFIX, crashRecordCodec);
    const recordsByIncarnation = Map.groupBy(
      records.sort((left, right) => (left.value?.at ?? 0) - (right.value?.at ?? 0)),
      ({ key }) => parseIncarnation(key),
    );
    for (const [incarnation, results] of recordsByIncarnation) {
      if (excludedIncarnations.has(incarnation) || (await hasMemberRecord(store, "get", incarnation)))
        continue;
      const record = results.find(({ value }) => value?.cause !== "crash")?.value ?? results[0]!.value;
      if (record) this.addSuspects(incarnation, record);
      this.scheduleRemoval(incarnation);
    }
  }

  /** Never rejects. `hasDrained`: the node owned no shard, so its attempts are left over from a graceful stop. */
  async investigateDeath(incarnation: string, { hasDrained }: { hasDrained: boolean }): Promise<void> {
    const { runtime, log } = this.services;
    const { signal } = this.abortController;
    try {
      const [report, attempts] = await retryWithBackoff(runtime, { ...READ_BACKOFF, signal }, () =>
        Promise.all([
          this.readCrashRecord(incarnation, "report"),
          this.readCrashRecord(incarnation, "attempts"),
        ]),
      );
      const record = report ?? (hasDrained ? undefined : attempts);
      if (record) this.evaluateRecord(incarnation, record, attempts?.handlers ?? []);
      // A node that joins later cannot tell that this one had drained.
      else if (attempts) void this.removeRecord(incarnation, "attempts");
      if (!report) this.pollForReport(incarnation, LATE_REPORT_POLL_COUNT);
    } catch (error) {
      createErrorLogger(log, "debug", "could not read a dead node's crash records")(error);
    }
  }

  /** Never rejects. A record that stays is removed by the next node to start. */
  async removeRecords(incarnation: string): Promise<void> {
    await Promise.all([this.removeRecord(incarnation, "report"), this.removeRecord(incarnation, "attempts")]);
  }

  close(): void {
    this.abortController.abort();
    for (const timer of this.timers) timer.close();
  }

  private async removeRecord(incarnation: string, kind: "report" | "attempts"): Promise<void> {
    const { store, log } = this.services;
    await writeCrashRecord(store, getCrashRecordKey(incarnation, kind), undefined).catch(
      createErrorLogger(log, "debug", "could not remove a crash record"),
    );
  }

  private async readCrashRecord(
    incarnation: string,
    kind: "report" | "attempts",
  ): Promise<CrashRecord | undefined> {
    const key = getCrashRecordKey(incarnation, kind);
    return (await readRecord(this.services.store, "get", key, crashRecordCodec)).value;
  }

  /** A node whose watchdog could not renew its lease is evicted before `blockTimeoutMs`, and reports afterwards. */
  private pollForReport(incarnation: string, remainingCount: number): void {
    if (remainingCount === 0) return;
    const poll = async () => {
      const report = await this.readCrashRecord(incarnation, "report").catch(() => undefined);
      if (report) this.evaluateRecord(incarnation, report, []);
      else this.pollForReport(incarnation, remainingCount - 1);
    };
    this.startTimer(LATE_REPORT_POLL_INTERVAL_MS, () => void poll());
  }

  private evaluateRecord(incarnation: string, record: CrashRecord, attempts: Attempt[]): void {
    if (this.abortController.signal.aborted) return;
    const culprit = this.findCulprit(incarnation, record, attempts);
    if (culprit) this.quarantineCulprit(incarnation, record, culprit);
    else this.addSuspects(incarnation, record);
    this.scheduleRemoval(incarnation);
  }

  private findCulprit(incarnation: string, record: CrashRecord, attempts: Attempt[]): Attempt | undefined {
    if (record.cause === "crash") return findIsolatedAttempt(attempts);
    const [handler] = record.handlers;
    if (!handler || record.cause !== "heap") return handler;
    const key = getHandlerKey(handler);
    const isRepeated =
      (this.heapSuspects.get(key)?.incarnation ?? incarnation) !== incarnation ||
      attempts.some((attempt) => attempt.deathCount > 0 && getHandlerKey(attempt) === key);
    return isRepeated ? handler : undefined;
  }

  private quarantineCulprit(incarnation: string, record: CrashRecord, culprit: Attempt): void {
    const { deathCount: _, ...handler } = culprit;
    const { node, at, cause, codeVersion } = record;
    const duration: Pick<QuarantineEntry, "until" | "cooldownMs"> =
      cause === "crash" ? { until: "cooled", cooldownMs: COOLDOWN_MS } : { until: "released" };
    const { quarantine, log } = this.services;
    this.suspects.delete(getHandlerKey(handler));
    // The entry does not apply to other code, which therefore keeps isolating the handler.
    if (codeVersion !== this.services.codeVersion)
      this.addSuspects(incarnation, { ...record, handlers: [culprit] });
    quarantine.addCulprit({
      ...handler,
      node,
      incident: incarnation,
      at,
      scope: "entity",
      ...duration,
      cause,
      codeVersion,
    });
    const fields = { type: handler.type, id: decodeId(handler), method: handler.method, node, cause };
    if (cause !== "crash") log.error(fields, "a handler took a node down, and is quarantined on its entity");
    else
      log.warn(
        fields,
        "a handler was running at several node deaths in a row, and is quarantined on its entity",
      );
  }

  /** Other code may have the same fault, so the record's `codeVersion` is ignored. */
  private addSuspects(incarnation: string, { cause, handlers, node }: CrashRecord): void {
    for (const handler of handlers) {
      const key = getHandlerKey(handler);
      if (cause === "crash") this.suspects.set(key, { incarnation, deathCount: handler.deathCount + 1 });
      if (cause !== "heap") continue;
      this.suspects.set(key, { incarnation, deathCount: ISOLATION_DEATH_COUNT });
      this.heapSuspects.set(key, { incarnation });
      this.services.log.warn(
        { type: handler.type, id: decodeId(handler), method: handler.method, node },
        "a node died while a handler was allocating much of its memory",
      );
    }
  }

  private scheduleRemoval(incarnation: string): void {
    this.startTimer(RETENTION_MS, () => {
      for (const suspects of [this.suspects, this.heapSuspects])
        for (const [key, evidence] of suspects)
          if (evidence.incarnation === incarnation) suspects.delete(key);
      void this.removeRecords(incarnation);
    });
  }

  private startTimer(delayMs: number, callback: () => void): void {
    if (this.abortController.signal.aborted) return;
    const timer = this.services.runtime.setTimeout(delayMs, () => {
      this.timers.delete(timer);
      callback();
    });
    this.timers.add(timer);
  }
}
