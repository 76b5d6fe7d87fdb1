import { ABSENT, type Revision, type Store, type WriteResult } from "../store.ts";
import { readText } from "./read-record.ts";

/** A key that 1 process rewrites periodically. A failed write is not retried, because the next one supersedes it. */
export class SingleWriterKey {
  readonly key: string;
  private readonly store: Store;
  /** Undefined after a write that was not accepted: the next write must read the revision first. */
  private revision: Revision | undefined = ABSENT;

  constructor(store: Store, key: string) {
    this.store = store;
    this.key = key;
  }

  /** An undefined `value` removes the key, with no store request if it is already absent. */
  async write(value: string | undefined): Promise<WriteResult> {
    const { store, key } = this;
    const revision = this.revision ?? (await readText(store, "get", key)).revision;
    this.revision = revision;
    if (value === undefined && revision === ABSENT) return { outcome: "accepted", revision };
    const result = await (value === undefined
      ? store.remove(key, revision)
      : store.put(key, value, revision));
    this.revision = result.outcome === "accepted" ? result.revision : undefined;
    return result;
  }
}
