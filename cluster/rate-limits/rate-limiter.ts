/**
 * Enforces the rate limits where calls enter the cluster: at a router, or at a node for its direct clients.
 *
 * Admission uses only local token buckets. Every 500 ms the server publishes its demand to the store, reads the other
 * servers' demand, and recomputes its share of each limit. During a store outage it keeps its last share.
 */
import { hashFnv1a } from "../../core/fnv1a.ts";
import { PeriodicTask } from "../../core/periodic-task.ts";
import { createErrorLogger } from "../../core/runtime.ts";
import type { Reply } from "../../proto/frames.ts";
import type { CallTarget } from "../../rpc/calls.ts";
import { createRefusedReply } from "../../rpc/replies.ts";
import { TRANSACTION_TYPE } from "../../rpc/transaction-target.ts";
import { DamageLog } from "../../store/access/damage-log.ts";
import { readRecord } from "../../store/access/read-record.ts";
import type { Peer } from "../../transport/network.ts";
import { type DemandRecord, liveLimitsCodec } from "../codecs/rate-limits.ts";
import type { ClusterEnvironment } from "../environment.ts";
import { listMembers } from "../membership/member-records.ts";
import {
  getEffectiveLimits,
  LIMIT_KINDS,
  type LimitKind,
  LIVE_LIMITS_KEY,
  type LiveLimits,
  type RateLimits,
} from "./config.ts";
import { DemandExchange } from "./demand-exchange.ts";
import { type TokenBucket, TokenBucketTable } from "./token-buckets.ts";

const ROUND_INTERVAL_MS = { withLimits: 500, withoutLimits: 1000 };
const SUBJECT_BY_KIND = {
  user: "this user",
  ip: "this address",
  entity: "this entity",
  cluster: "the cluster",
};
/** A separate hash seed, so that a `caller` with a token's name does not share that token's bucket. */
const TOKEN_HASH_SEED = hashFnv1a("token");

export type LimitedCall = CallTarget & { user: string };

interface ActiveLimit {
  kind: LimitKind;
  buckets: TokenBucketTable;
}

/** A hash, so that keys have a fixed size and no user name is stored. Undefined if the limit does not apply. */
function getBucketKey(kind: LimitKind, call: LimitedCall, peer: Peer | undefined): number | undefined {
  if (kind === "cluster") return 0;
  if (kind === "entity") {
    // A transaction's target is an arbitrary partition. Its entities are known only to the node that runs it.
    if (call.type === TRANSACTION_TYPE) return undefined;
    return hashFnv1a(call.id, hashFnv1a(call.type) ^ call.type.length);
  }
  if (kind === "ip") return peer && hashFnv1a(peer.ip);
  // A named token is 1 user, whatever `caller` its calls specify.
  if (peer?.identity !== undefined) return hashFnv1a(peer.identity, TOKEN_HASH_SEED);
  return call.user === "" ? undefined : hashFnv1a(call.user);
}

function createRateLimitedReply(kind: LimitKind, limit: number, bucket: TokenBucket): Reply {
  // A share near 0 grows within 1 s, so it must not yield a long delay.
  const refillPerSecond = Math.max(bucket.refillPerSecond, Math.min(1, limit));
  return createRefusedReply({
    code: "rate_limited",
    message: `${SUBJECT_BY_KIND[kind]} exceeded the ${kind} limit of ${limit} calls per second`,
    retryAfterMs: Math.ceil((1000 * (1 - bucket.tokens)) / refillPerSecond),
  });
}

export class RateLimiter {
  private readonly environment: ClusterEnvironment;
  private readonly configuredLimits: RateLimits | undefined;
  private readonly damageLog: DamageLog;
  private readonly demandExchange: DemandExchange;
  private readonly roundTask: PeriodicTask;
  /** Reused by `admitCall`, to avoid an allocation per call. */
  private readonly bucketsToCharge: TokenBucket[] = [];
  /** In the order of `LIMIT_KINDS`. */
  private activeLimits: ActiveLimit[] = [];
  /** The last values read. They still apply while their records are damaged. */
  private liveLimits: LiveLimits = {};
  private routerLimits: RateLimits = {};

  /** A router passes its `configuredLimits`. A node omits them, and uses those in the routers' member records. */
  constructor(environment: ClusterEnvironment, configuredLimits?: RateLimits) {
    const { runtime, store, log } = environment;
    this.environment = environment;
    this.configuredLimits = configuredLimits;
    this.damageLog = new DamageLog(
      runtime,
      log,
      'the live rate limits are damaged; the last values read apply until "shardling limits set" or "reset" replaces the record',
    );
    this.demandExchange = new DemandExchange(store, runtime.createUniqueId());
    this.roundTask = new PeriodicTask(
      runtime,
      () => (this.activeLimits.length > 0 ? ROUND_INTERVAL_MS.withLimits : ROUND_INTERVAL_MS.withoutLimits),
      () => this.runRound(),
      createErrorLogger(log, "debug", "could not exchange rate limit demand"),
    );
    if (!configuredLimits) this.roundTask.runSoon();
  }

  /** Takes 1 token for every limit and returns undefined, or takes none and returns a `rate_limited` reply. */
  admitCall(call: LimitedCall, peer: Peer | undefined, now: number): Reply | undefined {
    if (this.activeLimits.length === 0) return undefined;
    const { bucketsToCharge } = this;
    let bucketCount = 0;
    for (const { kind, buckets } of this.activeLimits) {
      const key = getBucketKey(kind, call, peer);
      if (key === undefined) continue;
      const bucket = buckets.recordCall(key, now);
      // The call adds no demand to the wider limits, so 1 user's excess calls cannot raise this server's share of them.
      if (bucket.tokens < 1) return createRateLimitedReply(kind, buckets.limit, bucket);
      bucketsToCharge[bucketCount++] = bucket;
    }
    while (bucketCount > 0) bucketsToCharge[--bucketCount]!.tokens--;
    return undefined;
  }

  async refreshLimits(): Promise<void> {
    const { runtime, store } = this.environment;
    const { value = {}, damage } = await readRecord(store, "peek", LIVE_LIMITS_KEY, liveLimitsCodec);
    if (damage) this.damageLog.recordDamage(damage);
    else this.liveLimits = value;
    this.routerLimits = this.configuredLimits ?? (await this.readRouterLimits());
    const effectiveLimits = getEffectiveLimits(this.liveLimits, [this.routerLimits]);
    this.activeLimits = LIMIT_KINDS.flatMap((kind) => {
      const limit = effectiveLimits[kind];
      if (limit === undefined) return [];
      const existing = this.activeLimits.find((activeLimit) => activeLimit.kind === kind);
      const buckets = existing?.buckets ?? new TokenBucketTable(limit, runtime.now());
      buckets.limit = limit;
      return { kind, buckets };
    });
  }

  async stop(): Promise<void> {
    await this.roundTask.stop();
    // If this fails, the other servers remove the record when it expires.
    await this.demandExchange.publishDemand({}).catch(() => {});
  }

  private async readRouterLimits(): Promise<RateLimits> {
    const members = await listMembers(this.environment.store);
    const limitsByMember = members.map((member) => {
      if (member.isDamaged) return this.routerLimits;
      return member.role === "router" ? member.limits : undefined;
    });
    return getEffectiveLimits({}, limitsByMember);
  }

  private async runRound(): Promise<void> {
    await this.refreshLimits();
    const remoteRecords = this.activeLimits.length > 0 ? await this.demandExchange.readRemoteDemand() : [];
    const localRecord: DemandRecord = {};
    for (const { kind, buckets } of this.activeLimits) {
      buckets.remoteDemand = new Map();
      for (const [key, callsPerSecond] of remoteRecords.flatMap((record) => record[kind] ?? []))
        buckets.remoteDemand.set(key, (buckets.remoteDemand.get(key) ?? 0) + callsPerSecond);
      localRecord[kind] = buckets.endRound(this.environment.runtime.now());
    }
    await this.demandExchange.publishDemand(localRecord);
  }
}
