import { escapeUnprintable } from "../core/text.ts";

export function printLine(text: string): void {
  process.stdout.write(`${text}\n`);
}

/** Valid JSON that is safe for a terminal: it also escapes the control characters that `JSON.stringify` does not. */
export function formatJson(value: unknown): string {
  return JSON.stringify(value, undefined, 2).split("\n").map(escapeUnprintable).join("\n");
}

export function printJson(value: unknown): void {
  printLine(formatJson(value));
}

/** Replaces the last progress line, on a terminal only. */
export function showProgress(text: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[2K${text}`);
}

/** A reader such as `head` may close the pipe early, which would otherwise be an uncaught error. */
export function ignoreClosedStdout(onClosed?: () => void): void {
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error;
    onClosed?.();
  });
}
