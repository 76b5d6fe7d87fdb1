import { quote } from "../../core/text.ts";
import type { AttemptPolicy } from "../../entity/retry-options.ts";
import type { StepContext } from "../../entity/workflow-context.ts";
import type { StepKind } from "../../entity/workflow-status.ts";
import type { AttemptLease, OutboxMessage } from "../../store/records/pending-work.ts";

/** What a workflow's code has asked for. */
export type StepRequest =
  | { kind: "step"; run: (ctx: StepContext) => unknown; policy: AttemptPolicy }
  | { kind: "call" | "transaction"; target: string; message: Omit<OutboxMessage, "sequence" | "at"> }
  | { kind: "sleep"; durationMs: number }
  | { kind: "signal"; signal: string; durationMs: number | undefined };

/** A step that the code has requested, and whose result it has not received. */
export class PendingStep {
  readonly name: string;
  readonly request: StepRequest;
  /** The number of journal entries that the code had observed. They must be committed before the step has any effect. */
  readonly requestedAtCount: number;
  /** It was requested while the run was stopping, so it fails without starting. */
  readonly isRefused: boolean;
  readonly result = Promise.withResolvers<unknown>();
  /** The journal has its "started" entry. A step of the kind "step" has none. */
  isStarted = false;
  /** The journal has its result, which the code is about to receive. */
  isSettled = false;
  /** An earlier attempt may have had its effect. So it gets 1 more, even if the run is stopping. */
  isInDoubt = false;
  wakeAt: number | undefined;
  failureCount = 0;
  firstFailedAt: number | undefined;
  lease: AttemptLease | undefined;

  constructor(name: string, request: StepRequest, requestedAtCount: number, isRefused: boolean) {
    this.name = name;
    this.request = request;
    this.requestedAtCount = requestedAtCount;
    this.isRefused = isRefused;
  }

  get kind(): StepKind {
    return this.request.kind;
  }

  get target(): string | undefined {
    return "target" in this.request ? this.request.target : undefined;
  }
}

/** For messages, such as `call "reserve" (stock.reserve)`. */
export function formatStep(step: { kind: StepKind; name: string; target?: string | undefined }): string {
  return `${step.kind} ${quote(step.name)}${step.target === undefined ? "" : ` (${step.target})`}`;
}
