/**
 * Load reports in the store, 1 for each window and incarnation. They are separate from the member records, so that a
 * large or slow report cannot delay a lease renewal. They have no timestamp: readers ignore those of members that are down.
 */
import { encodeJson } from "../../core/codec/json-text.ts";
import { type LoadReport, type WindowName, WINDOWS } from "../../hotspots/load-report.ts";
import { listRecords, listTexts } from "../../store/access/read-record.ts";
import { SingleWriterKey } from "../../store/access/single-writer-key.ts";
import type { Store } from "../../store/store.ts";
import { reportCodec } from "../codecs/report.ts";
import { hasMemberRecord } from "../membership/member-records.ts";

export const HEALTH_REPORT_PREFIX = "report/health/";
const getReportPrefix = (window: WindowName) => `report/${window}/`;

/** Keyed by incarnation. Idle members have no report. Damaged reports are skipped. */
export async function readReports(store: Store, window: WindowName): Promise<Map<string, LoadReport>> {
  const prefix = getReportPrefix(window);
  const reports = new Map<string, LoadReport>();
  for (const { key, value } of await listRecords(store, prefix, reportCodec))
    if (value) reports.set(key.slice(prefix.length), value);
  return reports;
}

/** Removes the load and health reports of incarnations that have no member record. */
export async function removeOrphanReports(store: Store): Promise<void> {
  for (const prefix of [...WINDOWS.map(getReportPrefix), HEALTH_REPORT_PREFIX]) {
    for (const { key, revision } of await listTexts(store, prefix)) {
      if (!(await hasMemberRecord(store, "peek", key.slice(prefix.length))))
        await store.remove(key, revision);
    }
  }
}

/** Writes the reports of 1 incarnation. */
export class ReportWriter {
  readonly incarnation: string;
  private readonly keys: Record<WindowName, SingleWriterKey>;

  constructor(store: Store, incarnation: string) {
    const createKey = (window: WindowName) =>
      new SingleWriterKey(store, getReportPrefix(window) + incarnation);
    this.incarnation = incarnation;
    this.keys = { recent: createKey("recent"), minute: createKey("minute") };
  }

  /** An undefined `report` removes the stored one. */
  async writeReport(window: WindowName, report: LoadReport | undefined): Promise<void> {
    await this.keys[window].write(report && encodeJson(reportCodec, report));
  }
}
