/**
 * The system methods by which an operator changes an entity's pending work. Each change is a command, so it is ordered
 * with the entity's other commands and takes effect once. It replies with the number of items that it changed.
 */
import { throwInvalidInput } from "../../core/errors.ts";
import { quote } from "../../core/text.ts";
import type { Method } from "../../entity/definition.ts";
import {
  type DeadLetterResolution,
  LIST_COMMANDS,
  type PendingItemResolution,
  REDIRECT_PENDING_WORK,
  RESOLVE_DEAD_LETTERS,
  RESOLVE_PENDING_ITEM,
} from "../../rpc/system-methods.ts";
import { type MethodRedirection, redirectItem } from "../../store/records/redirect-item.ts";
import { HandlerContext } from "../handlers/context.ts";
import type { Execution } from "../handlers/execution.ts";
import { createTickCompletion } from "../timers/complete-tick.ts";
import type { PendingWork, PendingWorkChange } from "./pending-work.ts";

/** `getChanges` returns 1 list of changes for each item. */
export function definePendingWorkCommand<Input>(
  name: string,
  getChanges: (pendingWork: PendingWork, input: Input, execution: Execution) => PendingWorkChange[][],
): Method {
  const run = (ctx: HandlerContext, input: Input | undefined) => {
    const execution = HandlerContext.getExecution(ctx);
    // A command that returns would otherwise create the entity.
    if (!execution.exists) execution.deleteEntity();
    const { pendingWork } = execution;
    const changesByItem = pendingWork ? getChanges(pendingWork, input ?? ({} as Input), execution) : [];
    for (const change of changesByItem.flat())
      execution.stageEffect("change pending work", (effects) => effects.addChange(change));
    return changesByItem.length;
  };
  return { name, kind: "command", schema: undefined, run };
}

const resolveDeadLetters = definePendingWorkCommand<DeadLetterResolution>(
  RESOLVE_DEAD_LETTERS,
  ({ deadLetters }, { action, sequence }, { wallNow }) =>
    deadLetters
      .toArray()
      .filter((deadLetter) => (sequence ?? deadLetter.sequence) === deadLetter.sequence)
      .map((deadLetter) => [
        action === "drop"
          ? { kind: "remove", item: deadLetter }
          : { kind: "replay-dead-letter", deadLetter, at: wallNow },
      ]),
);

const resolvePendingItem = definePendingWorkCommand<PendingItemResolution>(
  RESOLVE_PENDING_ITEM,
  ({ commands, outbox }, { action, sequence }, { wallNow }) => {
    const item = outbox.get(sequence) ?? commands.toArray().find((command) => command.sequence === sequence);
    if (!item) return [];
    if (item.kind === "send")
      throwInvalidInput(
        `item ${sequence} is a send of ${quote(item.method)}, which its target may have applied, so it can only be redirected`,
      );
    if (item.kind === "index")
      throwInvalidInput(`item ${sequence} updates the index ${item.index}, which would be wrong without it`);
    const removal: PendingWorkChange = { kind: "remove", item };
    if (action === "drop") return [[removal]];
    const isInOutbox = item.kind === "event" || item.kind === "task";
    const error = `skipped by an operator${isInOutbox && item.error ? `: ${item.error}` : ""}`;
    const completion = isInOutbox ? removal : createTickCompletion(item, wallNow);
    return [[completion, { kind: "add-dead-letter", item, error, at: wallNow }]];
  },
);

const redirectPendingWork = definePendingWorkCommand<MethodRedirection>(
  REDIRECT_PENDING_WORK,
  ({ commands, outbox, deadLetters }, redirection, { entity }) =>
    [...commands.toArray(), ...outbox.toArray(), ...deadLetters.toArray()]
      .map((item) => redirectItem(entity.definition.name, item, redirection))
      .filter((item) => item !== undefined)
      .map((item) => [{ kind: "replace", item }]),
);

/** Replies with the commands that pending work can name in this node's code. */
const listCommands: Method = {
  name: LIST_COMMANDS,
  kind: "query",
  schema: undefined,
  run(ctx: HandlerContext) {
    const { services, entity } = HandlerContext.getExecution(ctx);
    const { definition } = entity;
    const { userMethods } = services.entityRegistry.getMethods(definition);
    return [...userMethods, definition.onSendFailed]
      .filter((method) => method?.kind === "command")
      .map((method) => method!.name);
  },
};

export const operatorMethods = [resolveDeadLetters, resolvePendingItem, redirectPendingWork, listCommands];
