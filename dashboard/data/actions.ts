/** The operations that have no dry run. The page describes each, and runs it once the user confirms. */
import type { EntityInput } from "../../admin/parse-input.ts";
import { formatDeadLetterOperation } from "../../core/format.ts";
import { callAdmin, type OperationResult } from "./admin-client.ts";
import { formatInlineJson } from "./display-text.ts";
import { formatEntityName } from "./subjects.ts";

export interface ActionInput {
  kind: "text" | "json" | "checkbox";
  name: string;
  label: string;
  defaultValue?: string | undefined;
}

export interface Action {
  verb: string;
  subject?: string;
  description: string;
  /** By label: user text that identifies what the action affects. */
  details: Record<string, string>;
  inputs?: ActionInput[];
  /** `values` is by input name, and lacks an unchecked checkbox. Resolves to a sentence that states the outcome. */
  run(values: Partial<Record<string, string>>): Promise<string>;
}

export const formatActionTitle = ({ verb, subject }: Action) => (subject ? `${verb} ${subject}` : verb);

export type DeadLetter = OperationResult<"inspect">["deadLetters"][number];

const REPLAY_WARNING =
  "It is a new message, and is not deduplicated against the original. If the original expired, first check whether its target applied it.";

/** Returns the actions Replay and Drop. */
export function createDeadLetterActions({ type, id }: EntityInput, deadLetter: DeadLetter): Action[] {
  const { sequence, kind, error } = deadLetter;
  const createAction = (action: "replay" | "drop", outcome: string) => ({
    subject: `dead letter ${sequence}`,
    details: {
      Entity: formatEntityName({ type, id }),
      Operation: formatDeadLetterOperation(deadLetter, formatInlineJson),
      Error: error,
    },
    run: () => callAdmin("resolveDeadLetters", { type, id, action, sequence }).then(() => outcome),
  });
  return [
    {
      ...createAction("replay", "Replayed. If it fails again, it becomes a new dead letter."),
      verb: "Replay",
      description: `Queues the operation again.${kind === "send" ? ` ${REPLAY_WARNING}` : ""}`,
    },
    {
      ...createAction("drop", "Dropped."),
      verb: "Drop",
      description: "Deletes the dead letter without running it. This cannot be undone.",
    },
  ];
}
