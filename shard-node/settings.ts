import { isIPv6 } from "node:net";
import { isMainThread } from "node:worker_threads";
import type { NodeRecord } from "../cluster/membership/member-records.ts";
import { describeValue } from "../core/describe-value.ts";
import { throwInvalidInput } from "../core/errors.ts";
import { checkIdText } from "../core/ids.ts";
import { getHeapLimitBytes } from "../core/heap-limit.ts";
import { quote } from "../core/text.ts";
import type { EntityDefinition, TaskDefinition } from "../entity/definition.ts";
import type { Middleware } from "../entity/middleware.ts";
import { MAX_TIMEOUT_MS } from "../rpc/validation.ts";
import { DEFAULT_NODE_ADDRESS, formatHost, hasPort, isWildcard, parseAddress } from "../transport/address.ts";
import type { ErrorReportingSettings } from "./handlers/error-reporter.ts";
import { type HandlerInterceptor, passThroughInterceptor } from "./handlers/handler-interceptor.ts";
import { DRAIN_TIMEOUT_MS } from "./node/drain-node.ts";
import { collectDefinitions, collectMiddleware, collectTasks, findEventSink } from "./node/entity-module.ts";
import { type MembershipObserver, noMembershipObserver } from "./node/membership-observer.ts";
import type { NodeOptions } from "./options.ts";
import { createStoreEventPublisher, type EventPublisher } from "./outbox/event-publisher.ts";

const MIN_LEASE_MS = 200;
const MIN_BLOCK_TIMEOUT_MS = 500;
const DEFAULT_HEAP_FRACTION = 0.4;
/** The heap of an idle node, which is mostly code. */
const BASE_HEAP_BYTES = 24 * 2 ** 20;

export type NodeIdentity = Pick<NodeRecord, "name" | "address" | "weight" | "host" | "zone">;

/** `NodeOptions` after validation, with defaults applied. */
export interface NodeSettings
  extends Pick<NodeOptions, "resources" | "onEvent" | "codeVersion">, ErrorReportingSettings {
  /** The destination of events if there is no `onEvent`. */
  eventPublisher: EventPublisher | undefined;
  definitions: readonly EntityDefinition[];
  taskDefinitions: ReadonlyMap<string, TaskDefinition>;
  middleware: readonly Middleware[];
  listen: string;
  http: string | undefined;
  resolveIdentity: (boundAddress: string) => NodeIdentity;
  leaseMs: number;
  drainTimeoutMs: number;
  maxMemoryBytes: number;
  blockTimeoutMs: number;
  killOnBlock: boolean;
  interceptor: HandlerInterceptor;
  membershipObserver: MembershipObserver;
}

function checkMinimum(name: string, value: number, minimum: number): void {
  if (!Number.isFinite(value) || value < minimum)
    throwInvalidInput(`${name} must be a number of at least ${minimum}; got ${describeValue(value)}`);
}

/** `advertise` may be an IPv6 address without brackets, which is how Kubernetes supplies a pod's address. */
function resolveAddresses({ listen = DEFAULT_NODE_ADDRESS, advertise }: NodeOptions) {
  if (advertise === undefined || !isIPv6(advertise)) return { listen, advertise };
  // 0.0.0.0 would accept no connection to the advertised address.
  return { listen: listen.replace(/^0\.0\.0\.0:/, "[::]:"), advertise: formatHost(advertise) };
}

export function resolveNodeSettings(options: NodeOptions): NodeSettings {
  const { listen, advertise } = resolveAddresses(options);
  const { weight = 1, leaseMs = 2000 } = options;
  const { maxMemoryBytes = DEFAULT_HEAP_FRACTION * (getHeapLimitBytes() - BASE_HEAP_BYTES) } = options;
  checkMinimum("weight", weight, 0.01);
  checkMinimum("leaseMs", leaseMs, MIN_LEASE_MS);
  const { blockTimeoutMs = Math.max(8000, 4 * leaseMs), killOnBlock = isMainThread, codeVersion } = options;
  checkMinimum("blockTimeoutMs", blockTimeoutMs, MIN_BLOCK_TIMEOUT_MS);
  if (typeof killOnBlock !== "boolean")
    throwInvalidInput(`killOnBlock must be a boolean; got ${describeValue(killOnBlock)}`);
  const { drainTimeoutMs = DRAIN_TIMEOUT_MS } = options;
  checkMinimum("drainTimeoutMs", drainTimeoutMs, 0);
  if (drainTimeoutMs > MAX_TIMEOUT_MS)
    throwInvalidInput(`drainTimeoutMs (${drainTimeoutMs}) exceeds the maximum of ${MAX_TIMEOUT_MS}`);
  const { exposeStacks = false } = options;
  if (typeof exposeStacks !== "boolean")
    throwInvalidInput(`exposeStacks must be a boolean; got ${describeValue(exposeStacks)}`);
  if (codeVersion !== undefined) checkIdText(codeVersion, "codeVersion");
  checkMinimum("maxMemoryBytes", maxMemoryBytes, 1);
  const advertisesPort = advertise !== undefined && hasPort(advertise);
  // Otherwise the node would be assigned shards that no router can reach.
  if (advertisesPort && parseAddress(listen).port === 0)
    throwInvalidInput(
      `--advertise (${quote(advertise)}) names a port, so --listen (${quote(listen)}) needs one other than 0`,
    );
  const getAdvertisedAddress = (boundAddress: string) => {
    if (advertise === undefined) return boundAddress;
    return advertisesPort ? advertise : `${advertise}:${parseAddress(boundAddress).port}`;
  };
  const { host } = parseAddress(getAdvertisedAddress(listen));
  if (isWildcard(host))
    throwInvalidInput(
      `routers cannot connect to ${host}; set --advertise to the address at which they reach this node`,
    );
  return {
    definitions: collectDefinitions(options.entities),
    taskDefinitions: collectTasks(options.entities),
    middleware: collectMiddleware(options),
    listen,
    http: options.http,
    resolveIdentity(boundAddress) {
      const address = getAdvertisedAddress(boundAddress);
      return { name: options.name ?? address, address, weight, host: options.hostLabel, zone: options.zone };
    },
    leaseMs,
    drainTimeoutMs,
    maxMemoryBytes,
    blockTimeoutMs,
    killOnBlock,
    codeVersion,
    exposeStacks,
    interceptor: passThroughInterceptor,
    membershipObserver: noMembershipObserver,
    resources: options.resources,
    onEvent: options.onEvent ?? findEventSink(options.entities),
    eventPublisher: createStoreEventPublisher(options),
  };
}
