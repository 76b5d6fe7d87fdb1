/** The timing models that run on a `Simulator`. Nothing happens in them outside `runUntil`, `advance` or a scenario. */
import type { Runtime } from "../../../core/runtime.ts";
import type { Store } from "../../../store/store.ts";
import { MemoryDatabase, MemoryStore } from "../../../testing/memory-store.ts";
import { SeededRandom } from "../../support/seeded-random.ts";
import type { SimulatedProcess } from "./simulated-process.ts";
import { SimulatedStore } from "./simulated-store.ts";
import { Simulator } from "./simulator.ts";
import type { StoreConnection, TimingModel } from "./timing-model.ts";

const FIXED_NETWORK_LATENCY_MS = 0.2;
const JOIN_WAIT_MS = 300;
/** As in `systemRuntime`. */
const MAX_WALL_CLOCK_TIMEOUT_MS = 1000;

abstract class DiscreteEventTiming {
  readonly simulator: Simulator;
  readonly runtime: Runtime;

  constructor(simulator: Simulator) {
    this.simulator = simulator;
    this.runtime = simulator.runtime;
  }

  runUntil<Result>(promise: Promise<Result>): Promise<Result> {
    return this.simulator.runUntil(promise);
  }

  advance(durationMs: number): Promise<void> {
    return this.runUntil(this.simulator.sleep(durationMs));
  }

  waitAfterJoin(): Promise<void> {
    return this.advance(JOIN_WAIT_MS);
  }
}

/** Timers are exact, messages take 0.2 ms and store requests take no time. */
export class FixedLatencyTiming extends DiscreteEventTiming implements TimingModel {
  readonly database = new MemoryDatabase();
  private readonly processSeeds: SeededRandom;

  constructor(seed: number) {
    super(new Simulator(seed));
    this.processSeeds = new SeededRandom(-seed);
  }

  /** Each process has its own generator, so a change to the draws of a node does not affect the jitter of a client. */
  createProcessRuntime(): Runtime {
    const random = new SeededRandom(this.processSeeds.nextInteger(2 ** 32));
    return { ...this.runtime, random: () => random.random(), createUniqueId: () => random.nextId() };
  }

  scheduleDelivery(_fromHost: string, _toHost: string, deliver: () => void): void {
    this.simulator.schedule(FIXED_NETWORK_LATENCY_MS, deliver);
  }

  connectStore(process: SimulatedProcess): Store {
    return new MemoryStore(process.runtime, this.database);
  }

  /** Models a CPU-bound handler: the clock advances, and no event runs in any process. */
  consumeCpu(durationMs: number): void {
    this.simulator.nowMs += durationMs;
  }
}

export interface RandomizedTimingOptions {
  maxNetworkLatencyMs: number;
  maxStoreLatencyMs: number;
  /** The largest fraction by which the monotonic clock of a process runs fast or slow. */
  maxClockDrift: number;
}

/** Latencies, clock rates and the order of immediate callbacks depend on the seed. Store requests can be intercepted. */
export class RandomizedTiming extends DiscreteEventTiming implements TimingModel {
  readonly store: SimulatedStore;
  readonly database: MemoryDatabase;
  private readonly options: RandomizedTimingOptions;

  constructor(simulator: Simulator, options: RandomizedTimingOptions) {
    super(simulator);
    this.options = options;
    this.store = new SimulatedStore(simulator, options.maxStoreLatencyMs);
    this.database = this.store.database;
  }

  createProcessRuntime(): Runtime {
    const { simulator } = this;
    const { random } = simulator;
    const clockRate = 1 + random.nextUniform(-1, 1) * this.options.maxClockDrift;
    const clockOffsetMs = random.nextUniform(1, 1e6);
    // As in Node.js, a delay is a whole number of milliseconds, at least 1. The 1e-6 absorbs rounding errors.
    const setTimeout: Runtime["setTimeout"] = (delayMs, callback) =>
      simulator.schedule(Math.max(1, Math.ceil(delayMs)) / clockRate + 1e-6, callback);
    const setImmediate = (callback: () => void) => void simulator.schedule(random.random() / 10, callback);
    return {
      ...this.runtime,
      now: () => clockOffsetMs + simulator.nowMs * clockRate,
      setTimeout,
      setWallClockTimeout: (wallMs, callback) =>
        setTimeout(Math.min(wallMs - this.runtime.wallNow(), MAX_WALL_CLOCK_TIMEOUT_MS), callback),
      nextTick: setImmediate,
      setImmediate,
    };
  }

  scheduleDelivery(fromHost: string, toHost: string, deliver: () => void): void {
    const { simulator, options } = this;
    const latencyMs =
      fromHost === toHost ? 0 : simulator.random.nextUniform(0.1, 1) * options.maxNetworkLatencyMs;
    simulator.schedule(latencyMs, deliver);
  }

  connectStore(process: SimulatedProcess, connection: StoreConnection): Store {
    return this.store.connect(process, connection);
  }
}
