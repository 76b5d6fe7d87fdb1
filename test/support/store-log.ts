import { type Log, silentLog } from "../../core/runtime.ts";

/** `lines` has each warning and error with its fields, `causes` the `error` field of each error, and `messages` each info. */
export function createRecordingLog(): { log: Log; lines: string[]; causes: unknown[]; messages: string[] } {
  const [lines, causes, messages]: [string[], unknown[], string[]] = [[], [], []];
  const recordLine: Log["warn"] = (fields, message) =>
    void lines.push([message, ...Object.values(fields).map(String)].join(" "));
  const log: Log = {
    ...silentLog,
    info: (_fields, message) => void messages.push(message),
    warn: recordLine,
    error(fields, message) {
      causes.push(fields.error);
      recordLine(fields, message);
    },
  };
  return { log, lines, causes, messages };
}
