/**
 * Validates the checker against published histories: node test/checker/known-histories.ts DIR
 *
 * DIR holds key-value histories named *-ok.txt and *-bad.txt, in the format of the test data of Porcupine
 * (https://github.com/anishathalye/porcupine, © Anish Athalye, MIT licence).
 */
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { getErrorMessage } from "../../core/errors.ts";
import { escapeUnprintable, quote } from "../../core/text.ts";
import { checkHistory } from "./check.ts";
import type { Operation } from "./history.ts";
import { type KeyValueInput, keyValueModel } from "./key-value.ts";

const EVENT_PATTERN =
  /^\{:process (\d+), :type :(invoke|ok), :f :(get|put|append), :key "(.*)", :value (?:nil|"(.*)")\}$/;

type KeyValueOperation = Operation<KeyValueInput, string | undefined>;

/** Uses line numbers as times. A call without a reply has an unknown outcome. */
function readHistory(path: string): Map<string, KeyValueOperation[]> {
  const history = new Map<string, KeyValueOperation[]>();
  const pendingCallsByProcess = new Map<string, KeyValueOperation>();
  for (const [index, line] of readFileSync(path, "utf8").trimEnd().split(/\r?\n/).entries()) {
    const [, processId = "", type, method, key = "", value = ""] = EVENT_PATTERN.exec(line) ?? [];
    const call = pendingCallsByProcess.get(processId);
    if (type === "invoke") {
      const input: KeyValueInput =
        method === "put" || method === "append" ? { method, value } : { method: "get" };
      const operation: KeyValueOperation = { outcome: "unknown", input, start: index + 1 };
      history.getOrInsert(key, []).push(operation);
      pendingCallsByProcess.set(processId, operation);
    } else if (type === "ok" && call) {
      Object.assign(call, { outcome: "ok", end: index + 1, output: value });
      pendingCallsByProcess.delete(processId);
    } else {
      throw new Error(
        `${path}:${index + 1} is neither a call nor the reply to a pending call: ${quote(line)}`,
      );
    }
  }
  return history;
}

function checkDirectory(directory: string | undefined): void {
  if (directory === undefined) throw new Error("usage: node test/checker/known-histories.ts DIR");
  const fileNames = readdirSync(directory).filter((fileName) => /-(ok|bad)\.txt$/.test(fileName));
  if (fileNames.length === 0) throw new Error(`${directory} has no file named *-ok.txt or *-bad.txt`);
  for (const fileName of fileNames.sort()) {
    const expected = fileName.endsWith("-ok.txt") ? "ok" : "violation";
    const result = checkHistory(keyValueModel, readHistory(join(directory, fileName)));
    const isExpected = result.verdict === expected;
    console.log(
      `${escapeUnprintable(fileName)}: ${result.verdict}, ${isExpected ? "as expected" : `EXPECTED ${expected}`}`,
    );
    if (result.verdict !== "ok") console.log(`  ${result.explanation}`);
    if (!isExpected) process.exitCode = 1;
  }
}

try {
  checkDirectory(process.argv[2]);
} catch (error) {
  console.error(escapeUnprintable(getErrorMessage(error)));
  process.exitCode = 1;
}
