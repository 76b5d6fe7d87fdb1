/**
 * The lease protocol, which ensures that a member stops serving before any other process considers it dead.
 *
 * 1. Join. A process creates the record `member/INCARNATION`, under an incarnation id that is never reused.
 * 2. Renew. It rewrites that record by compare-and-set, 5 times per `leaseMs`. An accepted renewal makes the lease
 *    valid for 90% of `leaseMs` (of at most `MAX_LEASE_VALIDITY_MS`), counted from when the renewal was *sent*.
 * 3. Evict. Another node removes the record by compare-and-set, after it has observed 1 revision for all of `leaseMs`
 *    (failure-detector.ts, coordinator/coordinator.ts). The next renewal conflicts, and membership.ts joins again.
 *
 * Safety: an observer can see a revision only after its renewal was sent, so the holder's 90% ends before the
 * observer's 100%. The other 10% covers the difference between the rates of their monotonic clocks.
 *
 * While the holder's thread is busy, another thread may renew for it (`renewByProxy`). That is step 2 with the record's
 * current content: a compare-and-set that cannot restore an evicted record, and that counts from when it was sent.
 *
 *   joining ──renewal accepted──▶ granted (each accepted renewal extends it)
 *      │                            │
 *      └─────evicted or revoked─────┴──▶ ended
 */
import { encodeJson } from "../../core/codec/json-text.ts";
import { getErrorMessage } from "../../core/errors.ts";
import { PeriodicTask } from "../../core/periodic-task.ts";
import { createErrorLogger, type Log, type Runtime } from "../../core/runtime.ts";
import { isAbsent, readRecord, readText } from "../../store/access/read-record.ts";
import { ABSENT, type Revision, type Store } from "../../store/store.ts";
import { memberCodec, type MemberDetails } from "../codecs/member.ts";
import { getMemberKey, MAX_LEASE_VALIDITY_MS } from "./member-records.ts";

const RENEWALS_PER_LEASE = 5;
const VALIDITY_FRACTION = 0.9;

type LeaseState =
  /** The record exists, but no renewal has been accepted. */
  | { kind: "joining" }
  /** After `validUntil` (monotonic time) the lease is expired. A renewal restores it, unless an eviction came first. */
  | { kind: "granted"; validUntil: number }
  /** Final. */
  | { kind: "ended" };

export interface LeaseHolder {
  /** Returns the content of the next renewal. */
  getMemberDetails(): MemberDetails;
  onRenewed?(): void;
  onEvicted(): void;
}

/** An accepted renewal by another thread. */
export interface ProxyRenewal {
  previousRevision: Revision;
  revision: Revision;
}

export function getRenewalIntervalMs(leaseMs: number): number {
  return Math.min(leaseMs, MAX_LEASE_VALIDITY_MS) / RENEWALS_PER_LEASE;
}

/** Rewrites the member record unchanged. Returns undefined unless that was accepted. See `Lease.adoptRenewal`. */
export async function renewByProxy(store: Store, incarnation: string): Promise<ProxyRenewal | undefined> {
  const { key, value, revision: previousRevision } = await readText(store, "get", getMemberKey(incarnation));
  if (value === undefined) return undefined;
  const result = await store.put(key, value, previousRevision);
  return result.outcome === "accepted" ? { previousRevision, revision: result.revision } : undefined;
}

export class Lease {
  readonly incarnation: string;
  private readonly runtime: Runtime;
  private readonly store: Store;
  private readonly log: Log;
  private readonly leaseMs: number;
  private readonly validityMs: number;
  private state: LeaseState = { kind: "joining" };
  /** The member record's last known revision. */
  private revision: Revision;
  private holder: LeaseHolder | undefined;
  private renewalTask: PeriodicTask | undefined;
  private lastRenewedAt: number;
  private healthyTimeAtRenewalMs = 0;

  private constructor(
    runtime: Runtime,
    store: Store,
    log: Log,
    incarnation: string,
    leaseMs: number,
    revision: Revision,
  ) {
    this.runtime = runtime;
    this.store = store;
    this.log = log;
    this.incarnation = incarnation;
    this.leaseMs = leaseMs;
    this.revision = revision;
    this.lastRenewedAt = runtime.now();
    this.validityMs = Math.min(leaseMs, MAX_LEASE_VALIDITY_MS);
  }

  /**
   * A create with an unknown outcome could commit after an eviction and restore the record. So an incarnation is used
   * only if its single create was acknowledged, and that create has the role "joining", which is assigned no shards.
   */
  static async create(runtime: Runtime, store: Store, log: Log, leaseMs: number): Promise<Lease> {
    const incarnation = runtime.createUniqueId();
    const key = getMemberKey(incarnation);
    const result = await store.put(key, encodeJson(memberCodec, { role: "joining", leaseMs }), ABSENT);
    if (result.outcome === "accepted")
      return new Lease(runtime, store, log, incarnation, leaseMs, result.revision);
    const reason = result.outcome === "unknown" ? getErrorMessage(result.cause) : result.outcome;
    throw new Error(`the store did not confirm the write to ${key}: ${reason}`);
  }

  startRenewing(holder: LeaseHolder): void {
    this.holder = holder;
    this.renewalTask = new PeriodicTask(
      this.runtime,
      getRenewalIntervalMs(this.leaseMs),
      () => this.renew(holder),
      createErrorLogger(this.log, "debug", "could not renew the lease"),
    );
    this.renewNow();
  }

  /** Publishes the holder's current details without waiting for the renewal interval. */
  renewNow(): void {
    this.renewalTask?.runSoon();
  }

  /** `sentAt` is on this runtime's monotonic clock, and not later than the call of `renewByProxy`. */
  adoptRenewal({ previousRevision, revision }: ProxyRenewal, sentAt: number): void {
    if (this.revision === previousRevision) this.revision = revision;
    if (this.state.kind === "granted") this.extendValidity(sentAt, sentAt);
  }

  isValid(): boolean {
    const { state } = this;
    return state.kind === "granted" && this.runtime.now() < state.validUntil;
  }

  /**
   * The clock for failure detection. It never runs faster than monotonic time, and it pauses while this member's own
   * renewals fail, so that a store outage does not count against the other members.
   */
  getHealthyTimeMs(): number {
    return this.healthyTimeAtRenewalMs + Math.min(this.runtime.now() - this.lastRenewedAt, this.leaseMs / 4);
  }

  /** Removes the record, so that the other members need not wait for `leaseMs`. If that fails, they evict it. */
  async revoke(): Promise<void> {
    this.state = { kind: "ended" };
    await this.renewalTask?.stop();
    await this.store.remove(getMemberKey(this.incarnation), this.revision);
  }

  private async renew(holder: LeaseHolder): Promise<void> {
    const sentAt = this.runtime.now();
    const record = encodeJson(memberCodec, { ...holder.getMemberDetails(), leaseMs: this.leaseMs });
    const result = await this.store.put(getMemberKey(this.incarnation), record, this.revision);
    if (result.outcome === "conflict") return this.resolveConflict(holder);
    if (result.outcome !== "accepted") return;
    // `revoke` waits for this renewal, and then needs its revision.
    this.revision = result.revision;
    if (this.state.kind === "ended") return;
    this.extendValidity(sentAt, this.runtime.now());
  }

  private extendValidity(sentAt: number, acceptedAt: number): void {
    this.advanceHealthyTime(acceptedAt);
    const validUntil = sentAt + this.validityMs * VALIDITY_FRACTION;
    if (this.state.kind !== "granted" || validUntil > this.state.validUntil)
      this.state = { kind: "granted", validUntil };
    this.holder?.onRenewed?.();
  }

  /** Only this process writes the record, so the cause is an eviction, damage, or a renewal that it has not seen. */
  private async resolveConflict(holder: LeaseHolder): Promise<void> {
    const current = await readRecord(this.store, "get", getMemberKey(this.incarnation), memberCodec);
    const { key, revision, damage } = current;
    // Without a revision nothing can replace the record, so the renewal is retried at its usual interval.
    if (damage && revision === ABSENT) return;
    if (damage) this.log.warn({ key, reason: damage.reason }, "this process's member record is damaged");
    // The damaged record may be an eviction's deletion marker. Only a valid lease proves that there was no eviction.
    const isStillMember = damage ? this.isValid() : !isAbsent(current);
    if (isStillMember) {
      this.revision = revision;
      this.renewNow();
    } else if (this.state.kind !== "ended") {
      this.state = { kind: "ended" };
      void this.renewalTask?.stop();
      holder.onEvicted();
      if (damage) await this.store.remove(key, revision);
    }
  }

  private advanceHealthyTime(acceptedAt: number): void {
    const now = this.runtime.now();
    const gapMs = acceptedAt - this.lastRenewedAt;
    this.healthyTimeAtRenewalMs = this.getHealthyTimeMs();
    // After an outage the other members need time to reconnect too: they get a grace period of 2 × `leaseMs`.
    if (gapMs > this.leaseMs) {
      this.healthyTimeAtRenewalMs -= 2 * this.leaseMs;
      this.log.warn({ gapMs: Math.round(gapMs) }, "renewed the lease after it had expired");
    }
    this.lastRenewedAt = now;
  }
}
