/** Locates each step's entries in a run's journal, for `getSteps`. It retains no value or failure. */
import type { Runtime, Timer } from "../../core/runtime.ts";
import type { ActivationExtension, ExtensionHost } from "../activation/extension.ts";
import { ListHandle } from "../collections/list.ts";
import { entryCodec, type JournalEntry, omitRetriedSteps, type StepEntry } from "./stored-run.ts";

/** An estimate for an entry without its payload, and for its `StepLocation`. */
export const INDEX_BYTES_PER_ENTRY = 600;
const RETENTION_MS = 5000;

/** The journal indexes of the entries that determine a step's status. */
export interface StepLocation {
  readonly name: string;
  /** The latest of each event, oldest first. */
  readonly indexesByEvent: Map<StepEntry["event"], number>;
  /** Of the signal that a wait has taken. */
  signalIndex?: number | undefined;
}

function omitPayload(entry: JournalEntry): JournalEntry {
  if ("value" in entry) entry.value = "";
  if ("failure" in entry) entry.failure = "";
  return entry;
}

async function readEntries(journal: ListHandle, startIndex: number): Promise<JournalEntry[]> {
  const entries: JournalEntry[] = [];
  const addEntry = (json: unknown) => entries.push(omitPayload(entryCodec.decode(json))) > 0;
  if (startIndex < journal.length) await ListHandle.scanValues(journal, startIndex, false, addEntry);
  return entries;
}

export class StepIndex {
  /** In the order of their first entries. */
  readonly steps: StepLocation[] = [];
  entryCount = 0;
  private readonly runId: string;
  private readonly stepsByName = new Map<string, StepLocation>();
  /** Of the signals that no wait has taken. */
  private readonly indexesBySignal = new Map<string, number[]>();

  private constructor(runId: string) {
    this.runId = runId;
  }

  /** A run only appends to its journal, so this extends `previous` where it can. No other query may be using that. */
  static async read(journal: ListHandle, runId: string, previous?: StepIndex): Promise<StepIndex> {
    const isPrefix = previous?.runId === runId && previous.entryCount <= journal.length;
    const index = isPrefix ? previous : new StepIndex(runId);
    const entries = await readEntries(journal, index.entryCount);
    // A retry omits earlier steps.
    if (isPrefix && entries.some(({ event }) => event === "retried")) return StepIndex.read(journal, runId);
    index.addEntries(entries);
    return index;
  }

  /** `entries` may have a retry only if they are the whole journal. */
  addEntries(entries: readonly JournalEntry[]): void {
    for (const [offset, entry] of omitRetriedSteps(entries).indexedEntries)
      this.addEntry(this.entryCount + offset, entry);
    this.entryCount += entries.length;
  }

  hasStep(name: string): boolean {
    return this.stepsByName.has(name);
  }

  private addEntry(index: number, entry: JournalEntry): void {
    if (entry.event === "signal") this.indexesBySignal.getOrInsert(entry.signal, []).push(index);
    if (!("name" in entry)) return;
    const { name, event } = entry;
    let step = this.stepsByName.get(name);
    if (!step) {
      step = { name, indexesByEvent: new Map() };
      this.stepsByName.set(name, step);
      this.steps.push(step);
    }
    step.indexesByEvent.delete(event);
    step.indexesByEvent.set(event, index);
    if (event === "completed" && entry.kind === "signal")
      step.signalIndex = this.indexesBySignal.get(name.slice(name.indexOf(":") + 1))?.shift();
  }
}

/** Retains a run's index from one page of its steps to the next. */
export class StepIndexCache implements ActivationExtension {
  readonly isBusy = false;
  private readonly runtime: Runtime;
  private readonly host: ExtensionHost;
  private retained: { index: StepIndex; timer: Timer } | undefined;

  constructor(runtime: Runtime, host: ExtensionHost) {
    this.runtime = runtime;
    this.host = host;
  }

  get sizeBytes(): number {
    return (this.retained?.index.entryCount ?? 0) * INDEX_BYTES_PER_ENTRY;
  }

  /** It removes the index, because concurrent queries may see journals of different lengths. */
  takeIndex(): StepIndex | undefined {
    const { retained } = this;
    if (!retained) return undefined;
    this.onUnloaded();
    this.host.updateSize();
    return retained.index;
  }

  retainIndex(index: StepIndex): void {
    if (!this.host.committer) return;
    this.retained?.timer.close();
    this.retained = { index, timer: this.runtime.setTimeout(RETENTION_MS, () => this.takeIndex()) };
    this.host.updateSize();
  }

  onUnloaded(): void {
    this.retained?.timer.close();
    this.retained = undefined;
  }
}
