import type { GroupResult, PutGroup, Revision, Store } from "../../store/store.ts";

const MAX_GROUP_PUTS = 1024;
/** In UTF-16 code units. */
const MAX_GROUP_LENGTH = 1024 * 1024;
const RESOLVED = Promise.resolve();

export interface GroupedPut {
  readonly key: string;
  readonly value: string;
  readonly expected: Revision;
  /** `revision` is as in `GroupResult`. */
  onResult(revision: number): void;
}

export interface ScheduledWriter {
  startWrite(): void;
}

/** Hands the store the writes of all entities of a frame in 1 call, so that an entity's write needs no promise. */
export class GroupWriter {
  private readonly store: Pick<Store, "putGroup">;
  private scheduledWriters: ScheduledWriter[] = [];
  private puts: GroupedPut[] = [];
  private totalLength = 0;
  private isFlushScheduled = false;

  constructor(store: GroupWriter["store"]) {
    this.store = store;
  }

  /** Calls `startWrite` in a microtask, so that the other commands of the current frame join the write. */
  scheduleWrite(writer: ScheduledWriter): void {
    this.scheduledWriters.push(writer);
    this.scheduleFlush();
  }

  addPut(put: GroupedPut): void {
    this.totalLength += put.value.length;
    if (this.puts.push(put) >= MAX_GROUP_PUTS || this.totalLength >= MAX_GROUP_LENGTH) this.sendGroup();
    else this.scheduleFlush();
  }

  private scheduleFlush(): void {
    if (this.isFlushScheduled) return;
    this.isFlushScheduled = true;
    void RESOLVED.then(this.flush);
  }

  private readonly flush = (): void => {
    // The loop also visits the writers that are added meanwhile.
    for (const writer of this.scheduledWriters) writer.startWrite();
    this.scheduledWriters = [];
    this.isFlushScheduled = false;
    if (this.puts.length > 0) this.sendGroup();
  };

  private sendGroup(): void {
    const { puts } = this;
    this.puts = [];
    this.totalLength = 0;
    const group: PutGroup = {
      keys: puts.map((put) => put.key),
      values: puts.map((put) => put.value),
      expected: puts.map((put) => put.expected),
    };
    void this.store.putGroup(group).then(({ revisions }: GroupResult) => {
      for (let index = 0; index < puts.length; index++) puts[index]!.onResult(revisions[index]!);
    });
  }
}
