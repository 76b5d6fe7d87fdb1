import { type IncomingMessage, request as httpRequest } from "node:http";
import { request as httpsRequest } from "node:https";
import { text } from "node:stream/consumers";

interface HttpRequestOptions {
  method?: string;
  headers?: Record<string, string>;
  body?: string | Buffer;
  tls?: object;
}

/** Uses node:http because `fetch` normalizes paths and forbids the headers that a browser sets. */
export function openHttpRequest(
  address: string,
  path: string,
  { method = "POST", headers, body, tls }: HttpRequestOptions = {},
) {
  const [host, port] = address.split(":");
  return new Promise<IncomingMessage>((resolve, reject) => {
    (tls ? httpsRequest : httpRequest)({ host, port, path, method, headers, agent: false, ...tls }, resolve)
      .on("error", reject)
      .end(body && Buffer.from(body));
  });
}

export async function sendHttpRequest(address: string, path: string, options?: HttpRequestOptions) {
  const response = await openHttpRequest(address, path, options);
  const body = await text(response);
  const isJson = response.headers["content-type"] === "application/json";
  return { status: response.statusCode, headers: response.headers, body: isJson ? JSON.parse(body) : body };
}
