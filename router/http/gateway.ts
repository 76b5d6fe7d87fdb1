/** Calls, transactions, workflows, live queries and admin operations over HTTP, with JSON payloads. */
import type { ShardTableCache } from "../../cluster/shard-table-cache.ts";
import { parseJson } from "../../core/codec/json.ts";
import { ShardlingError } from "../../core/errors.ts";
import { normalizeIdAttributes } from "../../core/ids.ts";
import { PeriodicTask } from "../../core/periodic-task.ts";
import type { Runtime } from "../../core/runtime.ts";
import { getTypePlacement } from "../../placement/type-catalog.ts";
import { getClientOrigin } from "../../rpc/call-origin.ts";
import { createCallTarget, parseCallOptions } from "../../rpc/client/entity-proxy.ts";
import type { Subscriptions } from "../../rpc/live-queries/subscriptions.ts";
import type { ServerSecurity } from "../../transport/auth/server-security.ts";
import { errorToJson, sendJson } from "../../transport/http/responses.ts";
import type { HttpRoute, RequestContext } from "../../transport/http/server.ts";
import type { MemoryBudget } from "../../transport/memory-budget.ts";
import type { Services } from "../../transport/network.ts";
import type { CallAdmission } from "../admission.ts";
import type { ClientConnections } from "../client-connection.ts";
import { EventStream } from "./event-stream.ts";
import { createIndexQueryCall, createListingCall, type HttpCall } from "./index-requests.ts";
import { getHeader, handleUnaryRequest, parseMetadataHeader } from "./unary-request.ts";
import { createWorkflowRoutes } from "./workflow-routes.ts";

/** The path parameters are the type, the id and the method. */
const CALL_PATH = /^\/v1\/entities\/([^/]+)\/([^/]+)\/([^/]+)$/;
const WATCH_PATH = /^\/v1\/entities\/([^/]+)\/([^/]+)\/([^/]+)\/watch$/;
/** Its third parameter is the name of a list. */
const SUBSCRIBE_PATH = /^\/v1\/entities\/([^/]+)\/([^/]+)\/([^/]+)\/subscribe$/;
const LISTING_PATH = /^\/v1\/entities\/([^/]+)$/;
const INDEX_PATH = /^\/v1\/indexes\/([^/]+)\/([^/]+)$/;
const TRANSACTION_PATH = /^\/v1\/transactions\/([^/]+)$/;
const ADMIN_PATH = /^\/v1\/admin\/([^/]+)$/;
/** Proxies close a response that is idle for too long. */
const KEEP_ALIVE_INTERVAL_MS = 15_000;

export interface GatewayDependencies {
  runtime: Runtime;
  security: ServerSecurity | undefined;
  tableCache: ShardTableCache;
  subscriptions: Subscriptions;
  admission: CallAdmission;
  budget: MemoryBudget;
  connections: ClientConnections;
  services: Required<Services>;
}

export function createGatewayRoutes(gateway: GatewayDependencies): HttpRoute[] {
  return [
    {
      method: "POST",
      path: CALL_PATH,
      permission: "client",
      budget: gateway.budget,
      handle: async (context) => {
        const [type = "", , method = ""] = context.pathParameters;
        const id = await parseEntityId(gateway, context);
        await handleCall(gateway, context, { type, id, method, inputJson: context.body.trim() });
      },
    },
    {
      method: "POST",
      path: TRANSACTION_PATH,
      permission: "client",
      budget: gateway.budget,
      handle: async (context) => {
        const [name = ""] = context.pathParameters;
        const fields = { name, inputJson: context.body.trim() };
        await handleUnaryRequest(gateway.services.handleTransaction, context, fields);
      },
    },
    {
      method: "GET",
      path: INDEX_PATH,
      permission: "client",
      handle: async (context) => handleCall(gateway, context, createIndexQueryCall(context)),
    },
    {
      method: "GET",
      path: LISTING_PATH,
      permission: "client",
      handle: async (context) => handleCall(gateway, context, createListingCall(context)),
    },
    {
      method: "GET",
      path: WATCH_PATH,
      permission: "client",
      handle: async (context) => streamEvents(gateway, context, parseWatchFields(context)),
    },
    {
      method: "GET",
      path: SUBSCRIBE_PATH,
      permission: "client",
      handle: async (context) => streamEvents(gateway, context, parseSubscribeFields(context)),
    },
    {
      method: "POST",
      path: ADMIN_PATH,
      permission: "admin",
      budget: gateway.budget,
      handle: async ({ response, pathParameters: [operation = ""], body, peer }) =>
        sendJson(response, 200, await gateway.services.handleOperation(operation, body.trim(), peer)),
    },
    ...createWorkflowRoutes(gateway.services.workflowHandlers, gateway.budget),
  ];
}

function handleCall(
  gateway: GatewayDependencies,
  context: RequestContext,
  { type, id, method, inputJson }: HttpCall,
): Promise<void> {
  return handleUnaryRequest(gateway.services.handleCall, context, {
    type,
    id: typeof id === "string" ? id : "",
    idAttributes: typeof id === "string" ? {} : id,
    method,
    inputJson,
  });
}

function parseWatchFields({ pathParameters: [, , method = ""], query }: RequestContext) {
  return { method, input: parseJson(query.get("input") ?? "", "input") };
}

/** A browser that reconnects sends its last event's id, with the original URL. */
function parseSubscribeFields({ pathParameters: [, , list = ""], query, request }: RequestContext) {
  const after = getHeader(request, "last-event-id") ?? query.get("after") ?? undefined;
  return { list, start: parseJson(query.get("start") ?? "", "start"), after };
}

/** Streams server-sent events. A failure before the first read is an error response; a later one is an `error` event. */
async function streamEvents(
  gateway: GatewayDependencies,
  context: RequestContext,
  fields: ReturnType<typeof parseWatchFields | typeof parseSubscribeFields>,
): Promise<void> {
  const { request, response, peer } = context;
  const { runtime, security, subscriptions, admission, budget, connections } = gateway;
  const [type = ""] = context.pathParameters;
  const controller = new AbortController();
  const { signal } = controller;
  response.once("close", () => controller.abort());
  const id = await parseEntityId(gateway, context);
  const { caller: user = "" } = parseCallOptions({ caller: getHeader(request, "shardling-caller") });
  const metadata = parseMetadataHeader(request);
  admission.admitOrThrow(createCallTarget(type, id), user, request.url!.length, peer);
  const events = new EventStream(response, budget, connections.get(request.socket), () => {
    if (request.method === "HEAD") controller.abort();
  });
  const keepAliveTask = new PeriodicTask(runtime, KEEP_ALIVE_INTERVAL_MS, () => events.writeKeepAlive());
  let authError: unknown;
  const removeReloadListener = security?.onChange(() => {
    try {
      security.authorize(request.headers.authorization, undefined, ["client"]);
    } catch (error) {
      authError = error;
      controller.abort();
    }
  });
  try {
    await subscriptions.pipeItems(
      { type, id, ...fields, metadata, origin: getClientOrigin(peer) },
      signal,
      events,
    );
    if (!response.headersSent) throw authError ?? new ShardlingError("unavailable", "the router is stopping");
  } catch (error) {
    if (!response.headersSent) throw error;
    response.write(`event: error\ndata: ${errorToJson(error)}\n\n`);
  } finally {
    removeReloadListener?.();
    await keepAliveTask.stop();
  }
  response.end();
}

/** The id is JSON only if the type has a composite id. `?id=` is for ids that HTTP clients normalize in a path, such as "..". */
async function parseEntityId({ tableCache }: GatewayDependencies, { pathParameters, query }: RequestContext) {
  const [type = "", pathId = ""] = pathParameters;
  const idText = query.get("id") ?? pathId;
  const getPlacement = () => getTypePlacement(tableCache.table?.types ?? {}, type);
  if (!getPlacement()) await tableCache.refresh();
  if (!getPlacement()?.id || !idText.startsWith("{")) return idText;
  return normalizeIdAttributes(parseJson(idText, "id") as object);
}
