/** Formats values for the CLI's tables and the dashboard. */
import type { EntityId } from "./ids.ts";
import { escapeCodeUnits } from "./text.ts";

export function formatNumber(value: number): string {
  if (value > 0 && value < 0.05) return "<0.1";
  return value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
}

export function formatPercent(fraction: number): string {
  return fraction > 0 && fraction < 0.0005 ? "<0.1%" : `${(100 * fraction).toFixed(1)}%`;
}

export function formatRatio(ratio: number): string {
  return `${ratio.toFixed(2)}x`;
}

export function formatDuration(durationMs: number): string {
  if (durationMs === 0) return "-";
  return durationMs >= 1000 ? `${formatNumber(durationMs / 1000)} s` : `${formatNumber(durationMs)} ms`;
}

/** Such as "1 shard" or "2 shards". */
export function formatCount(count: number, noun: string): string {
  return `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function formatIsoTime(wallMs: number): string {
  return new Date(wallMs).toISOString();
}

type Recurrence = { [Name in "cron" | "timeZone"]?: string | undefined } & { everyMs?: number | undefined };

export function formatRecurrence({ cron, timeZone = "UTC", everyMs }: Recurrence): string {
  if (cron !== undefined) return `${cron} (${timeZone})`;
  return everyMs ? `every ${formatDuration(everyMs)}` : "no";
}

/** Matches text that would look like other text without quotes: it is empty, quoted, or has invisible whitespace. */
const AMBIGUOUS_TEXT_PATTERN = /^$|^["\s]|\s$| {2}|[^\S ]/;

/** Formats an id or a key. Text that is ambiguous becomes a JSON string, in which only U+0020 looks like a space. */
export function formatId(id: EntityId): string {
  if (typeof id === "string" && !AMBIGUOUS_TEXT_PATTERN.test(id)) return id;
  return JSON.stringify(id).replace(/[^\S ]/g, escapeCodeUnits);
}

/** Such as `deposit(10)`. A null `input` is no argument. */
export function formatCall(method: string, input: unknown, formatValue: (value: unknown) => string): string {
  return `${method}(${input === null ? "" : formatValue(input)})`;
}

/** Such as `send to account "bob": deposit(10)`. */
export function formatDeadLetterOperation(
  { kind, subject, method, input }: { kind: string; subject: string; method: string; input: unknown },
  formatValue: (value: unknown) => string,
): string {
  const source = kind === "send" ? `send to ${subject}` : subject ? `${kind} ${formatId(subject)}` : kind;
  return `${source}: ${kind === "event" ? formatValue(input) : formatCall(method, input, formatValue)}`;
}

/** Such as `deposit(10) on account "bob"`. */
export function formatOutboxOperation(
  { kind, to, method, value }: { kind: string; to: string | null; method: string | null; value: unknown },
  formatValue: (value: unknown) => string,
): string {
  if (method === null) return `event: ${formatValue(value)}`;
  if (kind === "task") return `task: ${formatCall(method, value, formatValue)}`;
  return to === null ? `an update of index ${method}` : `${formatCall(method, value, formatValue)} on ${to}`;
}
