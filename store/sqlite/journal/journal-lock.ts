import { DatabaseSync, type StatementSync } from "node:sqlite";
import { getJournalLockPath } from "../layout.ts";
import { acquireWriteLock, createLinkCheck } from "../write-lock.ts";

/** The write lock of an empty SQLite file. Appends take it instead of that of the rows, so they continue during a copy. */
export class JournalLock implements Disposable {
  private readonly database: DatabaseSync;
  private readonly begin: StatementSync;
  private readonly rollback: StatementSync;
  private readonly assertLinked: () => void;

  constructor(databasePath: string) {
    using resources = new DisposableStack();
    const path = getJournalLockPath(databasePath);
    const database = (this.database = resources.use(new DatabaseSync(path)));
    // Otherwise each transaction would create a rollback journal for the file's first page.
    database.exec("PRAGMA journal_mode = MEMORY");
    this.begin = database.prepare("BEGIN IMMEDIATE");
    this.rollback = database.prepare("ROLLBACK");
    this.assertLinked = createLinkCheck(path);
    resources.move();
  }

  runExclusively<Result>(action: () => Result): Result {
    acquireWriteLock(this.begin);
    try {
      this.assertLinked();
      return action();
    } finally {
      this.rollback.run();
    }
  }

  [Symbol.dispose](): void {
    this.database.close();
  }
}
