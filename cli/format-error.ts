import { causeToJson } from "../core/codec/json.ts";
import { formatFailure, getErrorMessage, ShardlingError } from "../core/errors.ts";
import { escapeUnprintable } from "../core/text.ts";
import { isDeclaredError } from "../entity/define-error.ts";

function listErrorLines(error: unknown): string[] {
  if (!(error instanceof ShardlingError)) return [`error: ${getErrorMessage(error)}`];
  const outcomeNote = error.applied === "unknown" ? " (it may have taken effect)" : "";
  const summary = `error: ${formatFailure(error)}${outcomeNote}`;
  const stackLines = error.handlerStack?.split("\n") ?? [];
  const causeJson = isDeclaredError(error) ? causeToJson(error) : undefined;
  return causeJson === undefined ? [summary, ...stackLines] : [summary, `cause: ${causeJson}`];
}

/** Returns 1 line, and then the data of a declared error or the handler's stack, if there is any. */
export function formatCliError(error: unknown): string {
  return `${listErrorLines(error).map(escapeUnprintable).join("\n")}\n`;
}
