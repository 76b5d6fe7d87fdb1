/** The HTTP server of a router or node: routing, authorization and request limits. */
import { isUtf8 } from "node:buffer";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { createError, ShardlingError, throwInvalidInput } from "../../core/errors.ts";
import { isLoopback } from "../../core/loopback.ts";
import { type Runtime, sleep } from "../../core/runtime.ts";
import { quote } from "../../core/text.ts";
import { withTimeout } from "../../core/timeout.ts";
import { parseAddress } from "../address.ts";
import type { ServerSecurity } from "../auth/server-security.ts";
import type { MemoryBudget } from "../memory-budget.ts";
import type { Listener, Peer, Permission } from "../network.ts";
import { TcpListener } from "../tcp-listener.ts";
import { sendError } from "./responses.ts";

const MAX_BODY_BYTES = 1024 * 1024;
const JSON_CONTENT_TYPE_PATTERN = /^application\/json\s*(;[^,]*)?$/i;
const SHUTDOWN_TIMEOUT_MS = 5000;
const SERVER_OPTIONS = {
  requestTimeout: 10_000,
  connectionsCheckingInterval: 1000,
  // Above a typical load balancer's 60 s, so that this side never closes a connection that is about to be reused.
  keepAliveTimeout: 65_000,
};

export interface RequestContext {
  request: IncomingMessage;
  response: ServerResponse;
  /** The capture groups of the route's `path`, percent-decoded. */
  pathParameters: string[];
  query: URLSearchParams;
  body: string;
  /** Undefined if the route requires no permission. */
  peer: Peer | undefined;
}

export interface HttpRoute {
  method: "GET" | "POST";
  path: RegExp;
  /** The required permission. Default: none. */
  permission?: Permission;
  /** The request body counts against it while it arrives. */
  budget?: MemoryBudget;
  handle(context: RequestContext): void | Promise<void>;
}

export async function listenHttp(
  runtime: Runtime,
  security: ServerSecurity,
  address: string,
  routes: HttpRoute[],
): Promise<Listener> {
  const isLoopbackListener = isLoopback(parseAddress(address).host);
  const handleRequest = async (request: IncomingMessage, response: ServerResponse) => {
    // `URL` would normalize away an entity id such as "..".
    const [, path = "", search = ""] = /^([^?]*)(.*)$/s.exec(request.url!)!;
    const method = request.method === "HEAD" ? "GET" : request.method;
    const route = routes.find((candidate) => candidate.method === method && candidate.path.test(path));
    if (!route) return sendRoutingError(response, routes, request.method!, path);
    let peer: Peer | undefined;
    if (route.permission) {
      const { headers, socket } = request;
      checkSameOrigin(request, isLoopbackListener, security.hasTokens);
      peer = security.authorize(headers.authorization, socket.remoteAddress, [route.permission]);
      tcpListener.markAuthenticated(socket);
    }
    const pathParameters = route.path
      .exec(path)!
      .slice(1)
      .map((text) => decodeUrlPart(text, "path segment"));
    // `URLSearchParams` would replace invalid UTF-8 with U+FFFD, which makes distinct ids equal.
    decodeUrlPart(search, "query");
    const body = route.method === "POST" ? await readBody(request, route.budget) : "";
    await route.handle({ request, response, pathParameters, query: new URLSearchParams(search), body, peer });
  };

  const pendingRequests = new Set<Promise<void>>();
  const server = createServer(SERVER_OPTIONS, (request, response) => {
    response.setHeader("x-content-type-options", "nosniff");
    const pendingRequest: Promise<void> = handleRequest(request, response)
      .catch((error: unknown) => sendError(response, error))
      .then(() => void pendingRequests.delete(pendingRequest));
    pendingRequests.add(pendingRequest);
  });
  const tcpListener = new TcpListener(runtime, security, "http/1.1", (socket) =>
    server.emit("connection", socket),
  );
  const boundAddress = await tcpListener.listen(address);
  // `server` never listens itself, and enforces its timeouts only after this event.
  server.emit("listening");
  return {
    address: boundAddress,
    async close() {
      const drained = withTimeout(runtime, SHUTDOWN_TIMEOUT_MS, Promise.all(pendingRequests));
      // The sleep lets the last responses reach their sockets.
      await tcpListener.close(drained.then(() => sleep(runtime, 0)));
      server.close();
    },
  };
}

/** Responds with 405 if `path` has a route for another method, and otherwise with 404. */
function sendRoutingError(response: ServerResponse, routes: HttpRoute[], method: string, path: string): void {
  const allowedMethods = routes.flatMap((route) => (route.path.test(path) ? route.method : [])).join(", ");
  if (allowedMethods) response.setHeader("allow", allowedMethods);
  const message = allowedMethods
    ? `${quote(path)} accepts ${allowedMethods}, not ${method}`
    : `no route matches the path ${quote(path)}`;
  sendError(response, new ShardlingError("invalid_input", message), allowedMethods ? 405 : 404);
}

/** Prevents cross-site request forgery: any page can make a browser call a loopback server, which needs no token. */
function checkSameOrigin(
  { headers }: IncomingMessage,
  isLoopbackListener: boolean,
  hasTokens: boolean,
): void {
  const { host = "", origin, "sec-fetch-site": fetchSite = "none" } = headers;
  // DNS rebinding: a page's own host name can be made to resolve to loopback, which makes its requests same-origin.
  if (isLoopbackListener && !isLoopback(host.replace(/:\d+$/, ""))) {
    throw new ShardlingError(
      "forbidden",
      `this server listens on loopback, and rejects the Host header ${quote(host)}`,
    );
  }
  // Browsers send this header only over HTTPS or to loopback, neither of which DNS rebinding can imitate.
  if (fetchSite === "same-origin") return;
  if (fetchSite !== "none") {
    throw new ShardlingError(
      "forbidden",
      `cross-origin requests are forbidden; Sec-Fetch-Site is ${quote(String(fetchSite))}`,
    );
  }
  if (origin === undefined || origin === `http://${host}` || origin === `https://${host}`) return;
  // A proxy may have rewritten Host. Another origin cannot send JSON without a CORS preflight, which always fails, but
  // such a proxy defeats the check for DNS rebinding.
  const isJson = JSON_CONTENT_TYPE_PATTERN.test(headers["content-type"] ?? "");
  if (isJson && (hasTokens || !isLoopbackListener)) return;
  throw new ShardlingError(
    "forbidden",
    `cross-origin requests are forbidden; Origin is ${quote(origin)} and Host is ${quote(host)}. ` +
      'Behind a proxy, use HTTPS, or a token and "Content-Type: application/json"',
  );
}

function decodeUrlPart(text: string, partName: string): string {
  try {
    return text.includes("%") ? decodeURIComponent(text) : text;
  } catch {
    throwInvalidInput(`the ${partName} ${quote(text)} is not percent-encoded UTF-8`);
  }
}

async function readBody(request: IncomingMessage, budget: MemoryBudget | undefined): Promise<string> {
  const createTooLargeError = () =>
    new ShardlingError("too_large", `the request body exceeds the limit of ${MAX_BODY_BYTES} bytes`);
  if (Number(request.headers["content-length"]) > MAX_BODY_BYTES) throw createTooLargeError();
  const { promise, resolve, reject } = Promise.withResolvers<void>();
  const chunks: Buffer[] = [];
  let sizeBytes = 0;
  const addChunk = (chunk: Buffer) => {
    sizeBytes += chunk.length;
    budget?.add(chunk.length);
    if (sizeBytes > MAX_BODY_BYTES) reject(createTooLargeError());
    else if (budget?.canAdmit(sizeBytes) === false)
      reject(createError(budget.createOverloadFailure(sizeBytes)));
    else chunks.push(chunk);
  };
  request.on("data", addChunk).on("end", resolve).on("error", reject);
  try {
    await promise;
    const body = Buffer.concat(chunks);
    if (!isUtf8(body)) throwInvalidInput("the body is not valid UTF-8");
    return body.toString();
  } finally {
    // The request keeps flowing, so the rest of a rejected body is discarded.
    request.off("data", addChunk);
    chunks.length = 0;
    budget?.add(-sizeBytes);
  }
}
