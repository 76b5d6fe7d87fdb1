import { readFileSync } from "node:fs";
import http, { type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import https from "node:https";
import { json, text } from "node:stream/consumers";

/** Uses keep-alive connections and node:http, which costs much less CPU than `fetch`. */
export class HttpClient implements Disposable {
  private readonly protocol: typeof http | typeof https;
  private readonly target: { agent: http.Agent; host: string; port: string };

  /** It uses TLS if `caPath` is set. */
  constructor(address: string, caPath?: string) {
    const [host, port] = address.split(":") as [string, string];
    this.protocol = caPath ? https : http;
    const agent = new this.protocol.Agent({ keepAlive: true, ca: caPath && readFileSync(caPath) });
    this.target = { agent, host, port };
  }

  /** Rejects unless the status is 200. The error's `cause` is then the response's body. */
  async open(
    method: string,
    path: string,
    input?: unknown,
    headers: OutgoingHttpHeaders = {},
  ): Promise<IncomingMessage> {
    const { agent, host, port } = this.target;
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      this.protocol
        .request({ agent, host, port, path, method, headers }, resolve)
        .on("error", reject)
        .end(JSON.stringify(input));
    });
    if (response.statusCode === 200) return response;
    const body = await text(response);
    throw new Error(`${method} ${path} returned status ${response.statusCode}: ${body}`, { cause: body });
  }

  async get<Reply>(path: string): Promise<Reply> {
    return (await json(await this.open("GET", path))) as Reply;
  }

  async post<Reply>(path: string, input?: unknown, headers?: OutgoingHttpHeaders): Promise<Reply> {
    return (await json(await this.open("POST", path, input, headers))) as Reply;
  }

  [Symbol.dispose](): void {
    this.target.agent.destroy();
  }
}
