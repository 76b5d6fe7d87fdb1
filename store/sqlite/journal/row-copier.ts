/** Writes slices of the journal to the rows. It needs no index of the journal, so it can run in a thread of its own. */
import type { StatementSync } from "node:sqlite";
import { ABSENT, type Revision } from "../../store.ts";
import type { WriteConnection } from "../write-connection.ts";
import { SELECT_JOURNAL_STATE, UPDATE_JOURNAL_STATE } from "./journal-state.ts";
import type { RingFile } from "./ring-file.ts";

/** Writes, as parallel arrays of the fields of `JournalItem`, and the encoded `JournalState` before and after their copy. */
export interface Slice {
  readonly keys: string[];
  readonly revisions: Revision[];
  readonly positions: number[];
  readonly lengths: number[];
  readonly rowIds: number[];
  readonly expectedState: string;
  readonly nextState: string;
}

export class RowCopier {
  private readonly connection: WriteConnection;
  private readonly file: RingFile;
  private readonly selectState: StatementSync;
  private readonly updateState: StatementSync;

  constructor(connection: WriteConnection, file: RingFile) {
    this.connection = connection;
    this.file = file;
    this.selectState = connection.database.prepare(SELECT_JOURNAL_STATE);
    this.updateState = connection.database.prepare(UPDATE_JOURNAL_STATE);
  }

  /** Needs the write lock of the rows. It does nothing if the state has changed, since the slice's space may be reused. */
  writeSlice({ keys, revisions, positions, lengths, rowIds, expectedState, nextState }: Slice): void {
    const { connection, file } = this;
    const [state] = this.selectState.get() as unknown as [string];
    if (state !== expectedState) return;
    for (const [index, key] of keys.entries()) {
      const revision = revisions[index]!;
      const value = revision === ABSENT ? undefined : file.read(positions[index]!, lengths[index]!);
      connection.storeRow(key, value, revision, rowIds[index]);
    }
    connection.raiseLastRevision();
    this.updateState.run(nextState);
  }
}
