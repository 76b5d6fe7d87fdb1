import { encodeJson } from "../../core/codec/json-text.ts";
import { withTimeout } from "../../core/timeout.ts";
import type { HealthReport } from "../../hotspots/health-report.ts";
import { SingleWriterKey } from "../../store/access/single-writer-key.ts";
import { assertNotUnknown } from "../../store/write-result.ts";
import { healthReportCodec } from "../codecs/health-report.ts";
import type { ClusterEnvironment } from "../environment.ts";
import { HEALTH_REPORT_PREFIX } from "../load/report-store.ts";
import { StoreProbe } from "./store-probe.ts";

const STOP_TIMEOUT_MS = 1000;

export interface HealthReportSource {
  createReport(): HealthReport;
  /** Undefined while the process is not a member. */
  getIncarnation(): string | undefined;
  /** Called whenever `HealthReporter.storeFailure` may have changed. */
  onWriteResult?(): void;
}

/**
 * Rewrites a member's health report once per second. The write is also the member's heartbeat, which unlike a lease
 * renewal does not depend on `leaseMs`, and its probe of the cluster store.
 */
export class HealthReporter {
  private readonly environment: ClusterEnvironment;
  private readonly source: HealthReportSource;
  private readonly probe: StoreProbe;
  private reportKey: SingleWriterKey | undefined;

  constructor(environment: ClusterEnvironment, source: HealthReportSource) {
    this.environment = environment;
    this.source = source;
    this.probe = new StoreProbe(
      environment.runtime,
      () => this.writeReport(),
      () => source.onWriteResult?.(),
    );
  }

  /** Why this process cannot write to the cluster store, or undefined. */
  get storeFailure(): string | undefined {
    return this.probe.failure;
  }

  reportSoon(): void {
    this.probe.runSoon();
  }

  /** Also removes the report. If that fails, the coordinator removes it. */
  async stop(): Promise<void> {
    const removal = this.probe.stop().then(() => this.reportKey?.write(undefined));
    await withTimeout(this.environment.runtime, STOP_TIMEOUT_MS, removal).catch(() => {});
  }

  private async writeReport(): Promise<void> {
    const incarnation = this.source.getIncarnation();
    if (incarnation === undefined) return;
    const key = HEALTH_REPORT_PREFIX + incarnation;
    if (this.reportKey?.key !== key) this.reportKey = new SingleWriterKey(this.environment.store, key);
    assertNotUnknown(await this.reportKey.write(encodeJson(healthReportCodec, this.source.createReport())));
  }
}
