/** The thread that writes the slices of a busy journal to the rows. It replies to each with whether it succeeded. */
import { parentPort, workerData } from "node:worker_threads";
import { getJournalPath } from "../layout.ts";
import { WriteConnection } from "../write-connection.ts";
import { RingFile } from "./ring-file.ts";
import { RowCopier, type Slice } from "./row-copier.ts";

const port = parentPort!;
const connection = new WriteConnection(workerData as string);
const file = new RingFile(getJournalPath(connection.path));
const rowCopier = new RowCopier(connection, file);

// Each failed attempt to take the write lock throws.
Error.stackTraceLimit = 0;

function tryCopySlice(slice: Slice): boolean {
  try {
    connection.runTransaction(() => rowCopier.writeSlice(slice));
    connection.checkpointIfDue();
    return true;
  } catch {
    return false;
  }
}

port.on("message", (slice: Slice | null) => {
  if (slice) return port.postMessage(tryCopySlice(slice));
  file[Symbol.dispose]();
  connection.close();
  port.close();
});
