import { beforeAll, describe, expect, test } from "vitest";
import type { WorkflowOperation, WorkflowRequest } from "../../proto/services.ts";
import type { RunningServer } from "../../server/options.ts";
import { approval, payment } from "../fixtures/approval-workflow.ts";
import { useSharedCluster } from "../harness/in-process-cluster.ts";
import { createToken, TOKEN_AUTH_OPTIONS, TOKEN_BY_ROLE } from "../support/auth-tokens.ts";
import { sendHttpRequest } from "../support/http-requests.ts";
import { type Outcome, sendUnaryRequest } from "../support/unary-grpc.ts";
import { waitUntil } from "../support/wait-until.ts";

const cluster = useSharedCluster({ entities: [approval, payment], routerCount: 0, ...TOKEN_AUTH_OPTIONS });
let router: RunningServer;
beforeAll(async () => {
  router = await cluster.addRouter({ http: "127.0.0.1:0" });
});

type Send = (
  operation: WorkflowOperation,
  request: Partial<WorkflowRequest>,
  token?: string,
) => Promise<Outcome>;

function sendToRoute(route: string, body = "", headers = {}, { httpAddress } = router) {
  const [method, path] = route.split(" ");
  const allHeaders = { authorization: `Bearer ${TOKEN_BY_ROLE.client}`, ...headers };
  return sendHttpRequest(httpAddress!, `/v1/workflows/${path}`, { method, body, headers: allHeaders });
}

const sendByHttp: Send = async (operation, request, token = TOKEN_BY_ROLE.client) => {
  const { workflow, id = "", signal, inputJson, metadata = {}, ...query } = request;
  const runPath = `${workflow}/${encodeURIComponent(id)}`;
  const route = {
    Start: `POST ${runPath}`,
    GetResult: `GET ${runPath}/result`,
    GetStatus: `GET ${runPath}`,
    GetSteps: `GET ${runPath}/steps`,
    ListRuns: `GET ${workflow}`,
    SendSignal: `POST ${runPath}/signals/${signal}`,
    Cancel: `POST ${runPath}/cancel`,
    Retry: `POST ${runPath}/retry`,
  }[operation];
  const headers = { authorization: `Bearer ${token}`, "shardling-metadata": JSON.stringify(metadata) };
  const { status, body } = await sendToRoute(
    `${route}?${new URLSearchParams(query as never)}`,
    inputJson,
    headers,
  );
  return status === 200 ? { reply: body } : body.error;
};

const sendByGrpc: Send = (operation, request, token = TOKEN_BY_ROLE.client) =>
  sendUnaryRequest(router.address, `WorkflowService/${operation}`, token, request);

describe.for([
  ["HTTP", sendByHttp],
  ["gRPC", sendByGrpc],
] as const)("%s", ([interfaceName, send]) => {
  async function getReply(operation: WorkflowOperation, request: Partial<WorkflowRequest>) {
    const outcome = await send(operation, request);
    if ("reply" in outcome) return outcome.reply;
    throw new Error(`${operation} failed: ${JSON.stringify(outcome)}`);
  }

  async function startWaitingRun(name: string, metadata = {}) {
    const run = { workflow: "approval", id: `${interfaceName}/${name}` };
    expect(await getReply("Start", { ...run, inputJson: '{"cents":5}', metadata })).toEqual({
      started: true,
    });
    await waitUntil(async () => (await getReply("GetStatus", run)).status === "waiting");
    return run;
  }

  test("a run starts once, is listed by status, shows its steps, and ends after a signal", async () => {
    const metadata = { userId: "ann" };
    const run = await startWaitingRun("signalled", metadata);
    const result = getReply("GetResult", run);
    expect(await getReply("Start", { ...run, inputJson: '{"cents":6}' })).toEqual({ started: false });
    const listRuns = async (status: string) =>
      (await getReply("ListRuns", { workflow: "approval", status })).items;
    const listedRun = expect.objectContaining({ id: run.id });
    expect(await listRuns("waiting")).toContainEqual(listedRun);
    expect(await listRuns("completed")).not.toContainEqual(listedRun);

    const { items, cursor } = await getReply("GetSteps", { ...run, limit: 1 });
    expect(items).toMatchObject([{ name: "reserve", status: "completed", result: "5" }]);
    expect((await getReply("GetSteps", { ...run, cursor })).items).toMatchObject([
      { kind: "signal", status: "pending" },
    ]);

    const signal = { ...run, signal: "approved", inputJson: '"bob"' };
    expect(await getReply("SendSignal", signal)).toEqual({ accepted: true });
    expect(await result).toEqual({ status: "completed", result: { cents: 5, approver: "bob", metadata } });
    expect(await getReply("SendSignal", signal)).toEqual({ accepted: false });
  });

  test.for([false, true])("a cancellation compensates unless it is forced (force: %s)", async (force) => {
    const run = await startWaitingRun(`cancelled-${force}`);
    expect(await getReply("Cancel", { ...run, force })).toEqual({ accepted: true });
    expect(await getReply("GetResult", run)).toMatchObject({ status: "cancelled" });
    const { items } = await getReply("GetSteps", run);
    expect(items.some(({ name }: { name: string }) => name === "release")).toBe(!force);
  });

  test("a failed run reports its error, and can be retried", async () => {
    const run = { workflow: "payment", id: interfaceName };
    await getReply("Start", run);
    const error = { message: expect.stringContaining("declined") };
    expect(await getReply("GetResult", run)).toMatchObject({ status: "failed", error });
    expect(await getReply("Retry", run)).toEqual({ accepted: true });
    expect(await getReply("GetResult", run)).toEqual({ status: "completed", result: "paid" });
  });

  test("invalid and unauthorized requests fail, and start no run", async () => {
    const run = { workflow: "approval", id: "absent" };
    const start = { ...run, inputJson: '{"cents":5}' };
    const outcomes = await Promise.all([
      send("Start", { ...run, inputJson: '{"cents":"5"}' }),
      send("Start", { ...run, inputJson: "{" }),
      send("ListRuns", { workflow: "approval", status: "asleep" }),
      send("Start", { ...start, workflow: "aproval" }),
      send("GetResult", { ...run, workflow: "aproval" }),
      send("Start", start, TOKEN_BY_ROLE.admin),
      send("GetResult", run, createToken()),
    ]);
    const codes = [
      "invalid_input",
      "invalid_input",
      "invalid_input",
      "unknown_type",
      "unknown_type",
      "forbidden",
      "unauthenticated",
    ];
    expect(outcomes).toMatchObject(codes.map((code) => ({ code, applied: "no" })));
    for (const operation of ["GetStatus", "GetResult", "Cancel"] as const)
      expect(await send(operation, run)).toMatchObject({ cause: { name: "WorkflowNotFoundError" } });
  });
});

test.for([
  ["GET approval/absent", 404],
  ["GET approval/absent/result", 404],
  ["GET approval?stauts=paused", 400],
  ["GET approval?limit=0", 400],
  ["POST approval/absent/cancel?force=yes", 400],
] as const)("%s has the status %i", async ([route, status]) => {
  expect((await sendToRoute(route)).status).toBe(status);
});

test("a wait for a result counts as 1 call, and ends at its timeout or when the router stops", async () => {
  await sendToRoute("POST approval/-?id=..", '{"cents":5}');
  const route = "GET approval/-/result?id=..";
  expect((await sendToRoute(route, "", { "shardling-timeout-ms": "50" })).body.error.code).toBe("timeout");

  // The bucket holds 1 call, so the first response shows that the other request is waiting.
  const limitedRouter = await cluster.addRouter({ http: "127.0.0.1:0", limits: { user: 0.001 } });
  const responses = [1, 2].map(() => sendToRoute(route, "", {}, limitedRouter));
  expect((await Promise.race(responses)).status).toBe(429);
  await limitedRouter.stop();
  expect((await Promise.all(responses)).map(({ status }) => status)).toContain(503);
});
