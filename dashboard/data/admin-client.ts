/** Calls the admin operations of the router that served this page. */
import type { AdminOperations, OperationInput, OperationResult } from "../../admin/operations.ts";
import type { ErrorCode } from "../../core/errors.ts";
import type { LoadHistoryEntry } from "../../router/http/load-history.ts";

/** A poll fails quickly, so that the page reports a disconnection. */
const POLL_TIMEOUT_MS = 5000;
/** Longer than the router's own timeout for a call to an entity, so that the page shows that call's error. */
const REQUEST_TIMEOUT_MS = 30_000;
const TOKEN_STORAGE_KEY = "shardling-token";

export type { OperationResult };
export type Inspection = OperationResult<"inspect">;

/** The only error that an operation throws. It replaces `ShardlingError`, whose module requires Node.js. */
export class AdminError extends Error {
  readonly code: ErrorCode;
  readonly applied: "no" | "unknown";

  constructor(message: string, code: ErrorCode = "unavailable", applied: "no" | "unknown" = "unknown") {
    super(message);
    this.code = code;
    this.applied = applied;
  }
}

export const toAdminError = (thrown: unknown) =>
  thrown instanceof AdminError ? thrown : new AdminError(String(thrown), "internal");

export const isAuthError = ({ code }: AdminError) => code === "unauthenticated" || code === "forbidden";

/** Unlike a cookie, session storage is not sent with cross-site requests. It is cleared when the tab closes. */
export const tokenStorage = {
  get: () => sessionStorage.getItem(TOKEN_STORAGE_KEY),
  set: (token: string) => sessionStorage.setItem(TOKEN_STORAGE_KEY, token),
  clear: () => sessionStorage.removeItem(TOKEN_STORAGE_KEY),
};

interface RequestOptions {
  method?: "GET" | "POST";
  body?: string;
  headers?: Record<string, string>;
  timeoutMs?: number;
}

/** `path` is relative, so that a proxy may serve the page under any prefix. */
export async function requestJson<Result>(path: string, options: RequestOptions): Promise<Result> {
  const { method = "POST", headers, timeoutMs = REQUEST_TIMEOUT_MS } = options;
  const token = tokenStorage.get();
  let response: Response | undefined;
  let body: unknown;
  try {
    response = await fetch(path, {
      method,
      headers: {
        "content-type": "application/json",
        ...(token && { authorization: `Bearer ${token}` }),
        ...headers,
      },
      body: options.body,
      signal: AbortSignal.timeout(timeoutMs),
    });
    body = await response.json();
  } catch {
    // A proxy that cannot reach the router responds with its own error page.
    const reason = response?.ok === false ? `: HTTP status ${response.status}` : "";
    throw new AdminError(`no valid response from the router at ${location.host}${reason}`);
  }
  if (response.ok) return body as Result;
  // An error response from a proxy may have a different shape.
  const { error } = body as { error?: Partial<AdminError> };
  throw new AdminError(error?.message ?? `HTTP status ${response.status}`, error?.code, error?.applied);
}

export const callAdmin = <Name extends keyof AdminOperations>(
  name: Name,
  input?: OperationInput<Name>,
  timeoutMs?: number,
) => requestJson<OperationResult<Name>>(`v1/admin/${name}`, { body: JSON.stringify(input ?? {}), timeoutMs });

export const pollAdmin = <Name extends keyof AdminOperations>(name: Name, input?: OperationInput<Name>) =>
  callAdmin(name, input, POLL_TIMEOUT_MS);

/** Returns an empty history on failure, because the page works without it. */
export const readLoadHistory = () =>
  requestJson<LoadHistoryEntry[]>("dashboard/trail", { timeoutMs: POLL_TIMEOUT_MS }).catch(() => []);
