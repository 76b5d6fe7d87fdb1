import type { Call, Reply } from "../../proto/frames.ts";

/** 1 transmission of a call toward its entity. */
export interface CallAttempt {
  readonly call: Call;
  /** On this process's monotonic clock. */
  readonly deadline: number;
  /** Called once per `send`, possibly before `send` returns. */
  onReply(reply: Reply): void;
}

/** Shared by 1 client's attempts to 1 entity, which stay in order by using the same connection. */
export interface ConnectionAffinity {
  /** Opaque to all but the `CallSender` that sets it. */
  connection: unknown;
  readonly inFlightCount: number;
}

/** Delivers attempts to entities, through routers or directly to their nodes. */
export interface CallSender {
  send(attempt: CallAttempt, affinity: ConnectionAffinity): void;
}
