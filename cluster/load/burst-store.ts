/** The cluster's burst log. It is stored because an hourly pattern spans coordinator changes and deployments. */
import type { Runtime } from "../../core/runtime.ts";
import { appendBursts, ClusterBurstDetector, type MethodBursts } from "../../hotspots/burst-log.ts";
import type { LoadReport } from "../../hotspots/load-report.ts";
import { readRecord } from "../../store/access/read-record.ts";
import { updateKey } from "../../store/access/update-key.ts";
import type { Store } from "../../store/store.ts";
import { burstLogCodec } from "../codecs/bursts.ts";

const BURST_LOG_KEY = "cluster/bursts";

/** A damaged log reads as empty, and the next burst overwrites it. */
export async function readBursts(store: Store): Promise<MethodBursts[]> {
  return (await readRecord(store, "peek", BURST_LOG_KEY, burstLogCodec)).value?.log ?? [];
}

/** Runs on the coordinator. Writes only after it has detected a burst. */
export class BurstRecorder {
  private readonly runtime: Runtime;
  private readonly store: Store;
  private readonly detector = new ClusterBurstDetector();
  private unwrittenBursts: MethodBursts[] = [];

  constructor(runtime: Runtime, store: Store) {
    this.runtime = runtime;
    this.store = store;
  }

  /** `reports` is keyed by incarnation. */
  async recordBursts(reports: ReadonlyMap<string, LoadReport>): Promise<void> {
    const currentSecond = Math.floor(this.runtime.wallNow() / 1000);
    const bursts = this.detector.detectBursts(
      currentSecond,
      [...reports].map(([incarnation, { arrivals }]) => [incarnation, arrivals]),
    );
    this.unwrittenBursts = appendBursts(this.unwrittenBursts, bursts, currentSecond);
    if (this.unwrittenBursts.length === 0) return;
    await updateKey(this.runtime, this.store, BURST_LOG_KEY, burstLogCodec, ({ value }) => ({
      log: appendBursts(value?.log ?? [], this.unwrittenBursts, currentSecond),
    }));
    this.unwrittenBursts = [];
  }
}
