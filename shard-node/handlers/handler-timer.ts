/**
 * Measures the event-loop time of user code. A segment is 1 uninterrupted stretch of a handler: from its start, or from
 * its resumption after an `await`, until other code runs. The clock stops while the event loop is idle.
 *
 * Timing a segment costs about as much as a small handler, so a busy node times a random sample of them. Each method is
 * sampled separately, so that a frequent cheap method does not hide a rare expensive one.
 */
import type { Runtime } from "../../core/runtime.ts";
import type { EntityIdentity } from "../activation/entity-identity.ts";

/** For each interval between 2 calls of `takeSegments`. The methods that run share it equally. */
const TIMED_SEGMENT_BUDGET = 1024;
const MIN_BUDGET_PER_METHOD = 64;
/** A method may also have 1 timed segment for this much of its own time, so an expensive one is always timed. */
const MS_PER_TIMED_SEGMENT = 0.2;
/** A segment this long may contain a garbage collection or a preemption, which is not typical of its entity. */
const LONG_SEGMENT_MS = 0.5;

export interface TimedSegment {
  readonly entity: EntityIdentity;
  readonly method: string;
  /** The measured duration, multiplied by the number of segments that it represents. */
  readonly weightedMs: number;
  /** The part that is the entity's: only the measured duration, if no other recent segment of it was long too. */
  readonly entityMs: number;
}

interface OpenSegment {
  readonly entity: EntityIdentity;
  readonly sampler: MethodSampler;
  readonly weight: number;
  readonly startMs: number;
}

export class MethodSampler {
  readonly method: string;
  /** The segment that brings it to 0 is timed. */
  countdown = 1;
  /** The mean of the distribution that `countdown` was drawn from. */
  period = 1;
  /** Estimates, for this interval and the previous one. */
  segmentCount = 0;
  previousSegmentCount = 0;
  totalMs = 0;
  previousTotalMs = 0;

  constructor(method: string) {
    this.method = method;
  }
}

export class HandlerTimer {
  private readonly runtime: Pick<Runtime, "random">;
  private readonly getBusyMs: () => number;
  private readonly samplers = new Map<string, MethodSampler>();
  private lastSampler = this.lookUpSampler("");
  private budgetPerMethod = TIMED_SEGMENT_BUDGET;
  private segments: TimedSegment[] = [];
  /** The entities with a long segment, in this interval and the previous one. */
  private slowEntities = { current: new Set<EntityIdentity>(), previous: new Set<EntityIdentity>() };
  private openSegment: OpenSegment | undefined;

  constructor(runtime: Pick<Runtime, "random" | "getBusyMs">) {
    this.runtime = runtime;
    this.getBusyMs = () => runtime.getBusyMs?.() ?? 0;
  }

  getSampler(method: string): MethodSampler {
    return method === this.lastSampler.method
      ? this.lastSampler
      : (this.lastSampler = this.lookUpSampler(method));
  }

  /** Hot path. It ends the previous segment. */
  startSegment(sampler: MethodSampler, entity: EntityIdentity): void {
    this.endSegment();
    if (--sampler.countdown === 0) this.startTimedSegment(sampler, entity);
  }

  endSegment(): void {
    if (this.openSegment) this.endTimedSegment(this.openSegment);
  }

  /** Returns the timed segments of the current interval, and starts the next interval. */
  takeSegments(): TimedSegment[] {
    let activeMethodCount = 0;
    for (const sampler of this.samplers.values()) {
      if (sampler.segmentCount > 0) activeMethodCount++;
      sampler.previousSegmentCount = sampler.segmentCount;
      sampler.previousTotalMs = sampler.totalMs;
      sampler.segmentCount = sampler.totalMs = 0;
      sampler.countdown = sampler.period = 1;
    }
    this.budgetPerMethod = Math.max(MIN_BUDGET_PER_METHOD, TIMED_SEGMENT_BUDGET / (activeMethodCount || 1));
    const { segments } = this;
    this.segments = [];
    this.slowEntities = { current: new Set(), previous: this.slowEntities.current };
    return segments;
  }

  private lookUpSampler(method: string): MethodSampler {
    return this.samplers.get(method) ?? this.samplers.getOrInsert(method, new MethodSampler(method));
  }

  private startTimedSegment(sampler: MethodSampler, entity: EntityIdentity): void {
    const weight = sampler.period;
    sampler.segmentCount += weight;
    const expectedCount = Math.max(sampler.segmentCount, sampler.previousSegmentCount);
    const budget = Math.max(this.budgetPerMethod, sampler.previousTotalMs / MS_PER_TIMED_SEGMENT);
    sampler.period = Math.ceil(expectedCount / budget);
    // A fixed period could stay in phase with a pattern in the calls.
    sampler.countdown =
      sampler.period === 1 ? 1 : 1 + Math.floor(this.runtime.random() * (2 * sampler.period - 1));
    this.openSegment = { entity, sampler, weight, startMs: this.getBusyMs() };
  }

  private endTimedSegment({ entity, sampler, weight, startMs }: OpenSegment): void {
    const durationMs = this.getBusyMs() - startMs;
    this.openSegment = undefined;
    if (durationMs <= 0) return;
    const { current, previous } = this.slowEntities;
    const isLong = durationMs >= LONG_SEGMENT_MS;
    const isOutlier = isLong && !current.has(entity) && !previous.has(entity);
    if (isLong) current.add(entity);
    const weightedMs = weight * durationMs;
    sampler.totalMs += weightedMs;
    this.segments.push({
      entity,
      method: sampler.method,
      weightedMs,
      entityMs: isOutlier ? durationMs : weightedMs,
    });
  }
}
