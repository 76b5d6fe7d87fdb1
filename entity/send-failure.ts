import type { SendFailure } from "./context.ts";
import type { EntityDefinition } from "./definition.ts";
import type { SendArgument, SendName } from "./reference.ts";

/**
 * In `onSendFailed`, returns whether the failed send was `method` of `definition`, and narrows `failure.input` to its argument.
 *
 * @example
 * if (isSendFailure(failure, account, "deposit")) ctx.state.balance += failure.input;
 */
export function isSendFailure<Definition extends EntityDefinition, Name extends SendName<Definition>>(
  failure: SendFailure,
  definition: Definition,
  method: Name,
): failure is SendFailure & { method: Name; input: SendArgument<Definition, Name> } {
  return failure.type === definition.name && failure.method === method;
}
