import { once } from "node:events";
import { SourceMap } from "node:module";
import { onTestFinished } from "vitest";
import { waitUntil } from "./wait-until.ts";

/** A client of the inspector protocol. */
export class DebuggerSession {
  readonly closed: Promise<unknown>;
  private readonly socket: WebSocket;
  private readonly messages: any[] = [];
  private lastId = 0;

  private constructor(socket: WebSocket) {
    this.socket = socket;
    this.closed = once(socket, "close");
    socket.addEventListener("message", ({ data }) => this.messages.push(JSON.parse(data)));
    onTestFinished(() => socket.close());
  }

  static async attach(url: string): Promise<DebuggerSession> {
    const session = new DebuggerSession(new WebSocket(url));
    await once(session.socket, "open");
    await session.post("Debugger.enable");
    return session;
  }

  async post(method: string, params: object = {}): Promise<any> {
    const id = ++this.lastId;
    this.socket.send(JSON.stringify({ id, method, params }));
    const { result, error } = await this.waitForMessage((message) => message.id === id);
    if (error) throw new Error(`${method} failed: ${error.message}`);
    return result;
  }

  /** Maps `sourceLine`, which counts from 0, through the script's inline source map, as an editor does. */
  async setBreakpoint(fileName: string, sourceLine: number): Promise<void> {
    const { params } = await this.waitForMessage(
      ({ method, params }) => method === "Debugger.scriptParsed" && params.url.endsWith(fileName),
    );
    const sourceMap = new SourceMap(JSON.parse(atob(params.sourceMapURL.split("base64,")[1])));
    const start = { scriptId: params.scriptId, lineNumber: 0 };
    const { locations } = await this.post("Debugger.getPossibleBreakpoints", { start });
    const location = locations.find(
      ({ lineNumber, columnNumber }: any) =>
        (sourceMap.findEntry(lineNumber, columnNumber) as any).originalLine === sourceLine,
    );
    await this.post("Debugger.setBreakpoint", { location });
  }

  /** Waits for a pause, and evaluates `expression` in its top frame. */
  async evaluateAtBreakpoint(expression: string): Promise<unknown> {
    const { params } = await this.waitForMessage(({ method }) => method === "Debugger.paused");
    const { callFrameId } = params.callFrames[0];
    return (await this.post("Debugger.evaluateOnCallFrame", { callFrameId, expression })).result.value;
  }

  private async waitForMessage(predicate: (message: any) => boolean): Promise<any> {
    await waitUntil(() => this.messages.some(predicate));
    return this.messages.find(predicate);
  }
}
