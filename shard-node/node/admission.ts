/** The entry points to an entity: a call from the network, and a wakeup for its pending work. */
import { decodeValue } from "../../core/codec/value-codec.ts";
import { getErrorMessage, ShardlingError, throwInvalidInput } from "../../core/errors.ts";
import { type EncodedId, encodeId, ENTITY_CALLER_PREFIX } from "../../core/ids.ts";
import { quote } from "../../core/text.ts";
import type { EntityDefinition } from "../../entity/definition.ts";
import { formatShardName, hashShardKey } from "../../placement/ring.ts";
import { getShardKey, parseId } from "../../placement/type-catalog.ts";
import type { Call, Reply } from "../../proto/frames.ts";
import { CALL_OPTION_NAMES } from "../../rpc/client/entity-proxy.ts";
import { createRefusedReply, createRetryReply } from "../../rpc/replies.ts";
import type { ReplySink } from "../../rpc/rpc-server.ts";
import { checkCall } from "../../rpc/validation.ts";
import { NEVER } from "../../store/records/pending-work-index.ts";
import type { ActivationTable } from "../activation/activation-table.ts";
import { Activation, type ActivationServices, type WorkOrigin } from "../activation/activation.ts";
import { EntityIdentity, parseEntityKey } from "../activation/entity-identity.ts";
import { RemoteInvocation } from "../activation/invocation.ts";
import type { Passivator } from "../activation/passivator.ts";
import { PollInvocation } from "../live-queries/long-polls.ts";
import type { PendingWorkServices } from "../pending-work/dispatcher.ts";
import { PendingWorkExtension } from "../pending-work/extension.ts";
import type { Wakeup } from "../pending-work/wakeup-queue.ts";
import { WorkflowExtension } from "../workflows/extension.ts";
import type { DriverServices } from "../workflows/run-driver.ts";
import type { EntityRegistry } from "./entity-registry.ts";
import type { ShardOwnership } from "./shard-ownership.ts";

export type AdmissionServices = ActivationServices &
  PendingWorkServices &
  DriverServices & {
    readonly incarnationId: string;
    readonly entityRegistry: EntityRegistry;
    readonly ownership: ShardOwnership;
    readonly activations: ActivationTable;
    readonly passivator: Passivator;
  };

/** Validates the call and passes it to its entity's activation, or else replies with the reason. */
export function admitCall(services: AdmissionServices, call: Call, sink: ReplySink, now: number): void {
  let refusal: Reply | undefined;
  try {
    refusal = enqueueCall(services, call, sink, now);
  } catch (error) {
    if (!(error instanceof ShardlingError)) throw error;
    refusal = createRefusedReply(error);
  }
  if (refusal) sink.sendReply({ ...refusal, tag: call.tag });
}

/** If this node serves the entity but cannot activate it now, the wakeup fires again later. */
export function admitWakeup(
  services: AdmissionServices,
  { key, keyHash }: Wakeup,
  onHandled: () => void,
): void {
  const { type, idText } = parseEntityKey(key);
  const definition = services.entityRegistry.findType(type)?.definition;
  const isServing = services.ownership.isServing(keyHash);
  // The shard's new owner finds the entity in the pending-work index.
  if (!isServing) services.wakeupQueue.schedule(key, keyHash, NEVER);
  if (!isServing || !definition) return onHandled();
  try {
    const encodedId = { id: idText, composite: definition.placement.id !== null };
    const activation = getOrCreateActivation(
      services,
      definition,
      encodedId,
      services.runtime.now(),
      "stored",
    );
    if (!(activation instanceof Activation)) return onHandled();
    PendingWorkExtension.attach(services, activation).handleWakeup(onHandled);
    activation.load();
  } catch (error) {
    services.log.error({ key, error: getErrorMessage(error) }, "could not wake an entity");
  }
}

/** Returns or throws the reason if it does not accept the call. */
function enqueueCall(
  services: AdmissionServices,
  call: Call,
  sink: ReplySink,
  now: number,
): Reply | undefined {
  checkCall(call);
  const type = services.entityRegistry.findType(call.type);
  if (!type) {
    const message = `the node that owns this shard does not host ${quote(call.type)}; every node must load the same entities`;
    throw new ShardlingError("unavailable", message, { retryAfterMs: 1000 });
  }
  const kind = call.caller.startsWith(ENTITY_CALLER_PREFIX) ? "send" : "call";
  const method = type.methods.getRemoteMethod(call.method, kind === "send");
  if (method.hasNoArgument && call.input !== "" && kind === "call") checkUnusedArgument(call);
  const isPoll = call.since !== "";
  if (method.kind === "command" && (isPoll || call.depth > 0))
    throwInvalidInput(
      `${call.method} is a command of ${call.type}, and ${isPoll ? "watch" : "ctx.call"} needs a query`,
    );
  const activation = getOrCreateActivation(services, type.definition, call, now, kind);
  if (!(activation instanceof Activation)) return activation;

  if (isPoll) {
    const poll = new PollInvocation(services, activation, method, call, sink, now);
    poll.parkOrEnqueue();
  } else if (method.waitsForRunEnd) {
    const query = new RemoteInvocation(kind, activation, method, call, sink, now);
    WorkflowExtension.attach(services, activation).holdQuery(query);
  } else {
    activation.enqueue(new RemoteInvocation(kind, activation, method, call, sink, now));
  }
  activation.load();
  return undefined;
}

/** An untyped caller can pass its options as the argument. Ignoring the key would apply each retry. */
function checkUnusedArgument({ type, method, input, idempotencyKey }: Call): void {
  if (idempotencyKey !== "" || !input.includes('"idempotencyKey"')) return;
  let argument: unknown;
  try {
    argument = decodeValue(input);
  } catch {
    // The execution reports a malformed argument.
    return;
  }
  const keys = Object.keys(argument ?? {});
  if (keys.includes("idempotencyKey") && keys.every((key) => CALL_OPTION_NAMES.includes(key)))
    throwInvalidInput(
      `${method} of ${type} takes no argument, but got an object with idempotencyKey; call options come second, as in ${method}(undefined, { idempotencyKey })`,
    );
}

/** Returns a retry reply if the entity cannot be activated here now. Throws if `encodedId` is invalid. */
export function getOrCreateActivation(
  services: AdmissionServices,
  definition: EntityDefinition,
  encodedId: EncodedId,
  now: number,
  origin: WorkOrigin,
): Activation | Reply {
  const { activations, ownership, passivator } = services;
  const existing = activations.findByEncodedId(definition, encodedId);
  if (existing) return existing;

  const id = Object.freeze(parseId(definition.name, definition.placement, encodedId));
  const keyHash = hashShardKey(getShardKey(definition.placement, id));
  if (!ownership.isServing(keyHash))
    return createRetryReply(
      `this node does not serve key hash ${formatShardName(keyHash)}`,
      ownership.tableVersion,
    );
  // A composite id may have arrived in an encoding that is not the canonical one.
  const idText = encodeId(id).id;
  const canonical = idText === encodedId.id ? undefined : activations.find(definition, idText);
  if (canonical) return canonical;

  const entity = new EntityIdentity(definition, idText, id, keyHash);
  const refusal = passivator.admitActivation(entity, origin, now);
  if (refusal) return refusal;
  const activation = new Activation(services, entity);
  activations.add(activation);
  return activation;
}
