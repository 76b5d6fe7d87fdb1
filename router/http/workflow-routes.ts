/** Converts the URLs under /v1/workflows to the requests of the gRPC `WorkflowService`. */
import { throwInvalidInput } from "../../core/errors.ts";
import { quote } from "../../core/text.ts";
import { checkKnownOptions } from "../../core/validate-options.ts";
import { WorkflowNotFoundError } from "../../entity/workflow-status.ts";
import type { WorkflowOperation } from "../../proto/services.ts";
import { sendError } from "../../transport/http/responses.ts";
import type { HttpRoute, RequestContext } from "../../transport/http/server.ts";
import type { MemoryBudget } from "../../transport/memory-budget.ts";
import type { Services } from "../../transport/network.ts";
import { handleUnaryRequest } from "./unary-request.ts";

type RouteSpec = [method: HttpRoute["method"], path: string, queryNames: string[]];

/** Each `*` is a path parameter: the workflow's name, the run's id and the signal's name. */
const ROUTE_SPECS: Record<WorkflowOperation, RouteSpec> = {
  ListRuns: ["GET", "*", ["status", "limit", "cursor"]],
  Start: ["POST", "*/*", ["id"]],
  GetStatus: ["GET", "*/*", ["id"]],
  GetResult: ["GET", "*/*/result", ["id"]],
  GetSteps: ["GET", "*/*/steps", ["id", "limit", "cursor"]],
  SendSignal: ["POST", "*/*/signals/*", ["id"]],
  Cancel: ["POST", "*/*/cancel", ["id", "force"]],
  Retry: ["POST", "*/*/retry", ["id"]],
};

function parseWorkflowFields({ pathParameters, query, body }: RequestContext, queryNames: string[]) {
  const [workflow = "", pathId = "", signal = ""] = pathParameters;
  const parameters = Object.fromEntries(query);
  checkKnownOptions(parameters, queryNames, "query parameter");
  const { id = pathId, status = "", cursor = "", limit, force = "false" } = parameters;
  if (limit !== undefined && !/^[1-9]\d*$/.test(limit))
    throwInvalidInput(`limit must be an integer above 0; got ${quote(limit)}`);
  if (force !== "true" && force !== "false")
    throwInvalidInput(`force must be true or false; got ${quote(force)}`);
  const inputJson = body.trim();
  return {
    workflow,
    id,
    signal,
    inputJson,
    status,
    cursor,
    limit: Number(limit ?? 0),
    force: force === "true",
  };
}

export function createWorkflowRoutes(
  handlers: Required<Services>["workflowHandlers"],
  budget: MemoryBudget,
): HttpRoute[] {
  return Object.entries(ROUTE_SPECS).map(([operation, [method, path, queryNames]]) => ({
    method,
    path: new RegExp(`^/v1/workflows/${path.replaceAll("*", "([^/]+)")}$`),
    permission: "client",
    budget,
    async handle(context) {
      const fields = parseWorkflowFields(context, queryNames);
      try {
        await handleUnaryRequest(handlers[operation as WorkflowOperation], context, fields);
      } catch (error) {
        if (!WorkflowNotFoundError.is(error)) throw error;
        sendError(context.response, error, 404);
      }
    },
  }));
}
