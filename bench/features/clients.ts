/** The same operations through each interface. */
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { createInterface } from "node:readline";
import type { CallOptions, Client, Page } from "shardling/client";
import { CLI } from "../../examples/local-cluster.ts";
import type { HttpClient } from "../harness/http-client.ts";
import { runCli } from "../harness/subprocess.ts";

type Items = unknown[];
/** Disposal closes the stream. */
export type Stream = AsyncGenerator<unknown, void>;

export interface FeatureClient {
  call<Reply>(
    type: string,
    id: string,
    method: string,
    input?: unknown,
    metadata?: Record<string, string>,
  ): Promise<Reply>;
  /** Returns the data of a declared error that `call` has rejected with. */
  getErrorData(error: unknown): unknown;
  runTransaction(name: string, input: unknown): Promise<unknown>;
  queryIndex(type: string, index: string, key: string, limit: number): Promise<Items>;
  listEntities(type: string, limit: number): Promise<Items>;
  subscribe(type: string, id: string, list: string): Stream;
  watch(type: string, id: string, query: string): Stream;
  purge(type: string, id: string): Promise<unknown>;
  startWorkflow(workflow: string, id: string, input: unknown): Promise<unknown>;
  /** Starts a run, and resolves with its result. */
  runWorkflow(workflow: string, id: string, input: unknown): Promise<unknown>;
  sendSignal(workflow: string, id: string, signal: string, value: unknown): Promise<boolean>;
  cancelRun(workflow: string, id: string): Promise<boolean>;
  retryRun(workflow: string, id: string): Promise<unknown>;
  getSteps(workflow: string, id: string, limit: number): Promise<Items>;
  listRuns(workflow: string, limit: number): Promise<Items>;
}

type Methods = Record<string, (input?: unknown, options?: CallOptions) => Promise<never>>;

const getMethods = (client: Client, type: string, id: string) => client.entity(type, id as never) as Methods;

export const createSdkClient = (client: Client): FeatureClient => ({
  call: (type, id, method, input, metadata) =>
    getMethods(client, type, id)[method]!(input, metadata && { metadata }),
  getErrorData: (error) => (error as Error).cause,
  runTransaction: (name, input) => client.runTransaction(name, input),
  queryIndex: async (type, index, key, limit) =>
    (await client.queryIndex(type, index as never, { key: key as never, limit })).items,
  listEntities: async (type, limit) => (await client.listEntities(type, { limit })).items,
  async *subscribe(type, id, list) {
    for await (const { value } of client.subscribe(type, id as never, list as never)) yield value;
  },
  async *watch(type, id, query) {
    yield* client.watch(type, id as never, query as never);
  },
  purge: (type, id) => getMethods(client, type, id).purge!(),
  startWorkflow: (workflow, id, input) => client.startWorkflow(workflow, id, input),
  runWorkflow: async (workflow, id, input) => (await client.startWorkflow(workflow, id, input)).getResult(),
  sendSignal: (workflow, id, signal, value) => client.getWorkflow(workflow, id).sendSignal(signal, value),
  cancelRun: (workflow, id) => client.getWorkflow(workflow, id).cancel(),
  retryRun: (workflow, id) => client.getWorkflow(workflow, id).retry(),
  getSteps: async (workflow, id, limit) => (await client.getWorkflow(workflow, id).getSteps({ limit })).items,
  listRuns: async (workflow, limit) => (await client.listWorkflowRuns(workflow, { limit })).items,
});

export function createHttpClient(http: HttpClient): FeatureClient {
  const getItems = async (path: string) => (await http.get<Page<unknown>>(path)).items;
  const postToRun = async (path: string, input?: unknown) =>
    (await http.post<{ accepted: boolean }>(`/v1/workflows/${path}`, input)).accepted;
  async function* readEvents(path: string): Stream {
    const response = await http.open("GET", path);
    try {
      for await (const line of createInterface(response))
        if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
    } finally {
      response.on("error", () => {}).destroy();
    }
  }
  return {
    call: (type, id, method, input, metadata) =>
      http.post(
        `/v1/entities/${type}/${id}/${method}`,
        input,
        metadata && { "shardling-metadata": JSON.stringify(metadata) },
      ),
    getErrorData: (error) => JSON.parse((error as Error).cause as string).error.cause,
    runTransaction: (name, input) => http.post(`/v1/transactions/${name}`, input),
    queryIndex: (type, index, key, limit) =>
      getItems(`/v1/indexes/${type}/${index}?key=${key}&limit=${limit}`),
    listEntities: (type, limit) => getItems(`/v1/entities/${type}?limit=${limit}`),
    subscribe: (type, id, list) => readEvents(`/v1/entities/${type}/${id}/${list}/subscribe`),
    watch: (type, id, query) => readEvents(`/v1/entities/${type}/${id}/${query}/watch`),
    purge: (type, id) => http.post(`/v1/entities/${type}/${id}/purge`),
    startWorkflow: (workflow, id, input) => http.post(`/v1/workflows/${workflow}/${id}`, input),
    async runWorkflow(workflow, id, input) {
      await this.startWorkflow(workflow, id, input);
      return (await http.get<{ result: unknown }>(`/v1/workflows/${workflow}/${id}/result`)).result;
    },
    sendSignal: (workflow, id, signal, value) => postToRun(`${workflow}/${id}/signals/${signal}`, value),
    cancelRun: (workflow, id) => postToRun(`${workflow}/${id}/cancel`),
    retryRun: (workflow, id) => postToRun(`${workflow}/${id}/retry`),
    getSteps: (workflow, id, limit) => getItems(`/v1/workflows/${workflow}/${id}/steps?limit=${limit}`),
    listRuns: (workflow, limit) => getItems(`/v1/workflows/${workflow}?limit=${limit}`),
  };
}

/** Each operation is 1 invocation. */
export function createCliClient(router: string): FeatureClient {
  const run = async (...args: string[]) =>
    JSON.parse((await runCli(...args, "--router", router, "--json")).stdout);
  return {
    call: (type, id, method, input, metadata) =>
      run(
        "call",
        type,
        id,
        method,
        ...(input === undefined ? [] : [JSON.stringify(input)]),
        ...(metadata ? ["--metadata", JSON.stringify(metadata)] : []),
      ),
    getErrorData: (error) => JSON.parse(/^cause: (.*)/m.exec((error as { stderr: string }).stderr)![1]!),
    runTransaction: (name, input) => run("run-transaction", name, JSON.stringify(input)),
    queryIndex: async (type, index, key, limit) =>
      (await run("query-index", type, index, key, `--limit=${limit}`)).items,
    listEntities: async (type, limit) => (await run("entities", type, `--limit=${limit}`)).entities,
    async *subscribe(type, id, list) {
      const child = execFile(process.execPath, [CLI, "subscribe", type, id, list, "--router", router]);
      try {
        for await (const line of createInterface(child.stdout!)) yield JSON.parse(line).value;
      } finally {
        child.kill();
      }
    },
    watch: () => assert.fail("the CLI has no live queries"),
    purge: (type, id) => run("purge", type, id),
    startWorkflow: (workflow, id, input) => run("workflows", "start", workflow, id, JSON.stringify(input)),
    runWorkflow: (workflow, id, input) =>
      run("workflows", "start", workflow, id, JSON.stringify(input), "--wait"),
    sendSignal: async (workflow, id, signal, value) =>
      (await run("workflows", "signal", workflow, id, signal, JSON.stringify(value))).accepted,
    cancelRun: async (workflow, id) => (await run("workflows", "cancel", workflow, id)).accepted,
    retryRun: (workflow, id) => run("workflows", "retry", workflow, id),
    getSteps: async (workflow, id, limit) =>
      (await run("workflows", "show", workflow, id, `--limit=${limit}`)).steps,
    listRuns: async (workflow, limit) => (await run("workflows", "list", workflow, `--limit=${limit}`)).runs,
  };
}
