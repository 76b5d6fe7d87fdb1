import { listMembers } from "../../cluster/membership/member-records.ts";
import {
  addCulprit,
  COOLDOWN_MS,
  endCooldown,
  type FaultCause,
  getQuarantine,
  QUARANTINE_KEY,
  type QuarantineEntry,
  readQuarantine,
  updateQuarantine,
  updateQuarantineEntries,
} from "../../cluster/quarantine.ts";
import { ShardlingError } from "../../core/errors.ts";
import { formatEntityLabel } from "../../core/ids.ts";
import { createErrorLogger, type Log, type Runtime } from "../../core/runtime.ts";
import { DamageLog } from "../../store/access/damage-log.ts";
import { readText } from "../../store/access/read-record.ts";
import { POLL_INTERVAL_MS, WatchedKey } from "../../store/access/watched-key.ts";
import { ABSENT, type Revision, type Store } from "../../store/store.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";

const CODE_VERSION_CHECK_INTERVAL_MS = 2000;
/** The only node with a code version may be restarting after the death that caused the entry. */
export const ABSENT_CODE_RETENTION_MS = 5 * 60_000;

const DESCRIPTION_BY_CAUSE: Record<FaultCause, string> = {
  blocked: "blocked",
  exit: "ended the process of",
  heap: "exhausted the memory of",
  crash: "was running at several crashes in a row, the last on",
};

const hasCooldown = ({ until }: QuarantineEntry) => until === "cooled";

const omitIncidents = (entries: QuarantineEntry[], incidents: ReadonlySet<string>) =>
  entries.filter(({ incident }) => !incidents.has(incident));

/** One node's copy of the quarantine. */
export class QuarantineCache {
  private readonly runtime: Runtime;
  private readonly store: Store;
  private readonly codeVersion: string | undefined;
  private readonly damageLog: DamageLog;
  private readonly watchedKey: WatchedKey;
  /** Those of `unstoredEntries` and `storedEntries` that apply to `codeVersion`. */
  private enforcedEntries: QuarantineEntry[] = [];
  private storedEntries: QuarantineEntry[] = [];
  /** The last entries read before any damage. They stay in force while the record is damaged or incomplete. */
  private retainedEntries: QuarantineEntry[] = [];
  /** This node's own entries, which are in force before the store has them. */
  private readonly unstoredEntries = new Set<QuarantineEntry>();
  private readonly withdrawnIncidents = new Set<string>();
  private nextCodeVersionCheckAt = 0;
  /** By incident: since when no node has had the entry's code version, in monotonic time. */
  private codeAbsenceStartTimes = new Map<string, number>();
  private startedReadCount = 0;
  private appliedReadNumber = 0;
  /** By incident. Each node times a cooldown from when it first read it, so no 2 clocks are compared. */
  private cooldownEndTimes = new Map<string, number>();
  /** Undefined if the next poll must read the record. */
  private revision: Revision | undefined = ABSENT;

  constructor(runtime: Runtime, store: Store, log: Log, codeVersion?: string) {
    this.runtime = runtime;
    this.store = store;
    this.codeVersion = codeVersion;
    this.damageLog = new DamageLog(
      runtime,
      log,
      'the quarantine is damaged; the last entries read stay in force until "shardling quarantine release" replaces the record',
    );
    const onError = createErrorLogger(log, "debug", "could not read the quarantine");
    this.watchedKey = new WatchedKey({
      runtime,
      store,
      key: QUARANTINE_KEY,
      poll: () => this.poll(),
      onError,
    });
  }

  /** A linearizable read, unless the record is damaged. Rejects if the store is unavailable. */
  async refresh(): Promise<void> {
    const readNumber = ++this.startedReadCount;
    const result = await readQuarantine(this.store);
    // Reads may overlap, and an earlier one must not replace the result of a later one.
    if (readNumber < this.appliedReadNumber) return;
    this.appliedReadNumber = readNumber;
    const { bans: entries, isIncomplete } = getQuarantine(result);
    if (result.damage) {
      this.damageLog.recordDamage(result.damage);
      this.retainedEntries = this.storedEntries;
    } else if (!isIncomplete) {
      this.retainedEntries = entries;
    }
    const incidents = new Set(entries.map(({ incident }) => incident));
    this.storedEntries = [
      ...entries,
      ...this.retainedEntries.filter(({ incident }) => !incidents.has(incident)),
    ];
    this.revision = result.damage ? undefined : result.revision;
    const now = this.runtime.now();
    this.cooldownEndTimes = new Map(
      this.storedEntries
        .filter(hasCooldown)
        .map(({ incident, cooldownMs = COOLDOWN_MS }) => [
          incident,
          this.cooldownEndTimes.get(incident) ?? now + cooldownMs,
        ]),
    );
    this.updateEnforcedEntries();
  }

  /** The entry is in force on this node at once, and is stored in the background. */
  addCulprit(entry: QuarantineEntry): void {
    this.unstoredEntries.add(entry);
    this.updateEnforcedEntries();
    this.watchedKey.pollSoon();
  }

  /** Removes the entry of `incident` from the store, also if another node adds it later. */
  withdrawIncident(incident: string): void {
    this.withdrawnIncidents.add(incident);
    this.watchedKey.pollSoon();
  }

  getQuarantineError(entity: EntityIdentity, method: string): ShardlingError | undefined {
    if (this.enforcedEntries.length === 0) return undefined;
    const match = this.enforcedEntries.find(
      (entry) =>
        entry.method === method &&
        entry.type === entity.definition.name &&
        (entry.scope === "method" || entry.id === entity.idText),
    );
    return match && this.createQuarantineError(match, entity);
  }

  close(): Promise<void> {
    return this.watchedKey.close();
  }

  private createQuarantineError(entry: QuarantineEntry, entity: EntityIdentity): ShardlingError {
    const origin =
      entry.id === entity.idText ? "" : ` while running on ${formatEntityLabel(entry.type, entry)}`;
    const message = `${entry.method} on ${entity.label} is quarantined, because it ${DESCRIPTION_BY_CAUSE[entry.cause ?? "blocked"]} node ${entry.node}${origin}`;
    const endTime = this.cooldownEndTimes.get(entry.incident);
    if (endTime === undefined)
      return new ShardlingError("quarantined", `${message}; see "shardling quarantine"`);
    const retryAfterMs = Math.ceil(Math.max(0, endTime - this.runtime.now())) + POLL_INTERVAL_MS;
    return new ShardlingError("quarantined", message, { retryAfterMs });
  }

  /** Entries that need an operator come first, so that no caller gets a `retryAfterMs` that cannot help. */
  private updateEnforcedEntries(): void {
    this.enforcedEntries = [...this.unstoredEntries, ...this.storedEntries]
      .filter((entry) => this.isForThisCode(entry))
      .sort((left, right) => Number(hasCooldown(left)) - Number(hasCooldown(right)));
  }

  private isForThisCode({ codeVersion }: QuarantineEntry): boolean {
    return codeVersion === undefined || codeVersion === this.codeVersion;
  }

  private async poll(): Promise<void> {
    const { runtime, store } = this;
    for (const entry of this.unstoredEntries) {
      await updateQuarantine(runtime, store, (current) => addCulprit(current, entry));
      await this.refresh();
      this.unstoredEntries.delete(entry);
      this.updateEnforcedEntries();
    }
    for (const [incident, endTime] of this.cooldownEndTimes) {
      if (runtime.now() < endTime) continue;
      await updateQuarantine(runtime, store, (current) => endCooldown(current, incident));
      this.forgetEntries(new Set([incident]));
    }
    await this.removeObsoleteEntries();
    // A peek may be stale, so it only decides when to read.
    const { revision, damage } = await readText(store, "peek", QUARANTINE_KEY);
    if (damage || revision !== this.revision) await this.refresh();
  }

  private async removeObsoleteEntries(): Promise<void> {
    const withdrawnEntries = this.storedEntries.filter(({ incident }) =>
      this.withdrawnIncidents.has(incident),
    );
    const obsoleteEntries = [...withdrawnEntries, ...(await this.findEntriesOfReplacedCode())];
    if (obsoleteEntries.length === 0) return;
    const incidents = new Set(obsoleteEntries.map(({ incident }) => incident));
    await updateQuarantineEntries(this.store, (entries) => omitIncidents(entries, incidents), this.runtime);
    this.forgetEntries(incidents);
  }

  /** An entry stays until no node has had its code version for `ABSENT_CODE_RETENTION_MS`. */
  private async findEntriesOfReplacedCode(): Promise<QuarantineEntry[]> {
    const entries = this.storedEntries.filter((entry) => !this.isForThisCode(entry));
    if (entries.length === 0 || this.runtime.now() < this.nextCodeVersionCheckAt) return [];
    this.nextCodeVersionCheckAt = this.runtime.now() + CODE_VERSION_CHECK_INTERVAL_MS;
    const nodes = (await listMembers(this.store)).filter((member) => member.role === "node");
    const now = this.runtime.now();
    this.codeAbsenceStartTimes = new Map(
      entries
        .filter((entry) => nodes.every(({ codeVersion }) => codeVersion !== entry.codeVersion))
        .map(({ incident }) => [incident, this.codeAbsenceStartTimes.get(incident) ?? now]),
    );
    return entries.filter(
      ({ incident }) => now - (this.codeAbsenceStartTimes.get(incident) ?? now) >= ABSENT_CODE_RETENTION_MS,
    );
  }

  /** A retained entry is not in the store, so reading the store again would not remove it. */
  private forgetEntries(incidents: ReadonlySet<string>): void {
    this.storedEntries = omitIncidents(this.storedEntries, incidents);
    this.retainedEntries = omitIncidents(this.retainedEntries, incidents);
    this.revision = undefined;
  }
}
