import { createError } from "../core/errors.ts";
import type { FailedWork } from "../shard-node/handlers/error-reporter.ts";
import type { TestClusterOptions } from "./types.ts";

const DESCRIPTION_BY_KIND = {
  timer: "a timer",
  inbox: "a replyTo or onSendFailed handler",
  send: "a send",
  event: "an event",
  task: "a task",
  workflow: "the code",
};

/** Makes a test fail when work that has no caller does. */
export class BackgroundFailures {
  private readonly listener: TestClusterOptions["onBackgroundFailure"];
  /** The first error since the last `throwIfAny`. Later ones are often its retries. */
  private unreported: { error: unknown } | undefined;

  constructor(listener: TestClusterOptions["onBackgroundFailure"]) {
    this.listener = listener;
  }

  /** It runs inside a node, so it must not throw. */
  recordFailure({ kind, entity, method, failure }: FailedWork): void {
    const error = createError(failure);
    if (!this.listener) {
      const message = `${DESCRIPTION_BY_KIND[kind]} of ${entity.label} failed: ${failure.message}. If the test expects that, pass onBackgroundFailure to createTestCluster`;
      this.unreported ??= { error: new Error(message, { cause: error }) };
      return;
    }
    try {
      this.listener({ kind, type: entity.definition.name, id: entity.id, method, error });
    } catch (listenerError) {
      this.unreported ??= { error: listenerError };
    }
  }

  throwIfAny(): void {
    const { unreported } = this;
    this.unreported = undefined;
    if (unreported) throw unreported.error;
  }
}
