/** Transactions by HTTP, unary gRPC and the CLI. */
import { beforeAll, describe, expect, test } from "vitest";
import { z } from "zod";
import { defineEntity, defineError, defineTransaction } from "../../../entity/index.ts";
import type { RunningServer } from "../../../server/options.ts";
import { useSharedCluster } from "../../harness/in-process-cluster.ts";
import { createToken, TOKEN_AUTH_OPTIONS, TOKEN_BY_ROLE } from "../../support/auth-tokens.ts";
import { runCli } from "../../support/cli.ts";
import { sendHttpRequest } from "../../support/http-requests.ts";
import { type Outcome, sendUnaryRequest } from "../../support/unary-grpc.ts";

/** A bucket holds 1 call, and takes 1,000 s to refill. */
const SINGLE_CALL_RATE = 0.001;

const Overdrawn = defineError<{ balance: number }>("Overdrawn");
const account = defineEntity({
  name: "account",
  initial: () => 100,
  commands: {
    add(ctx, cents: number) {
      if (ctx.state + cents < 0) throw new Overdrawn({ balance: ctx.state });
      return (ctx.state += cents);
    },
  },
  queries: { getBalance: (ctx) => ctx.state },
});
const transfer = defineTransaction({
  name: "transfer",
  input: z.object({ prefix: z.string(), cents: z.int() }),
  entities: ({ prefix }, entity) => ({
    from: entity(account, `${prefix}-from`),
    to: entity(account, `${prefix}-to`),
  }),
  run: async ({ from, to }, { cents }, { caller, metadata }) => ({
    balances: [await to.add(cents), await from.add(-cents)],
    caller,
    metadata,
  }),
});

const cluster = useSharedCluster({ entities: [account, transfer], routerCount: 0, ...TOKEN_AUTH_OPTIONS });
let defaultRouter: RunningServer;
beforeAll(async () => {
  defaultRouter = await cluster.addRouter({ http: "127.0.0.1:0" });
  cluster.client = await cluster.connect({ token: TOKEN_BY_ROLE.client });
});
const readBalances = (prefix: string) =>
  Promise.all(["to", "from"].map((role) => cluster.client.entity(account, `${prefix}-${role}`).getBalance()));

interface Request {
  router: RunningServer;
  token: string;
  name: string;
  inputJson: string;
  idempotencyKey?: string;
  metadata?: Record<string, string>;
}

async function sendByHttp({
  router,
  token,
  name,
  inputJson,
  idempotencyKey,
  metadata,
}: Request): Promise<Outcome> {
  const { status, body } = await sendHttpRequest(router.httpAddress!, `/v1/transactions/${name}`, {
    body: inputJson,
    headers: {
      authorization: `Bearer ${token}`,
      ...(idempotencyKey && { "idempotency-key": idempotencyKey }),
      ...(metadata && { "shardling-metadata": JSON.stringify(metadata) }),
    },
  });
  return status === 200 ? { reply: body } : body.error;
}

const sendByGrpc = ({ router, token, ...request }: Request) =>
  sendUnaryRequest(router.address, "EntityService/RunTransaction", token, request);

/** The CLI prints an error's message, and not its code. */
const MESSAGE_PATTERNS = {
  rejected: /threw: Overdrawn/,
  invalid_input: /idempotency key|expected number/,
  unknown_method: /"transfr".*transfer/,
  forbidden: /permission/,
  unauthenticated: /token is not/,
  rate_limited: /exceeded the user limit/,
};

async function sendByCli({
  router,
  token,
  name,
  inputJson,
  idempotencyKey,
  metadata,
}: Request): Promise<Outcome> {
  const args = ["run-transaction", name, inputJson, "--router", router.address, "--timeout-ms", "30000"];
  if (idempotencyKey) args.push("--idempotency-key", idempotencyKey);
  if (metadata) args.push("--metadata", JSON.stringify(metadata));
  const { code, stdout, stderr } = await runCli(args, { SHARDLING_TOKEN: token });
  if (code === 0) return { reply: JSON.parse(stdout) };
  return {
    code: Object.entries(MESSAGE_PATTERNS).find(([, pattern]) => pattern.test(stderr))?.[0] ?? stderr,
    applied: stderr.includes("it may have taken effect") ? "unknown" : "no",
    cause: JSON.parse(/^cause: (.*)/m.exec(stderr)?.[1] ?? "{}"),
  };
}

describe.for([
  ["HTTP", sendByHttp],
  ["gRPC", sendByGrpc],
  ["CLI", sendByCli],
] as const)("%s", ([interfaceName, send]) => {
  const sendTransfer = (prefix: string, cents: unknown, overrides?: Partial<Request>) =>
    send({
      router: defaultRouter,
      token: TOKEN_BY_ROLE.client,
      name: "transfer",
      inputJson: JSON.stringify({ prefix, cents }),
      ...overrides,
    });

  test("a transaction gets its caller and metadata, and shares idempotency keys with the SDK", async () => {
    const prefix = `${interfaceName}-keyed`;
    const options = { idempotencyKey: prefix, metadata: { userId: "ann" } };
    const reply = {
      balances: [130, 70],
      caller: { kind: "client", identity: "app" },
      metadata: options.metadata,
    };
    expect(await sendTransfer(prefix, 30, options)).toEqual({ reply });
    expect(await cluster.client.runTransaction(transfer, { prefix, cents: 30 }, options)).toEqual(reply);
    expect(await sendTransfer(prefix, 31, options)).toMatchObject({ code: "invalid_input" });
    expect(await readBalances(prefix)).toEqual([130, 70]);
  });

  test("a failure has the code and cause that a command's would, and changes nothing", async () => {
    const prefix = `${interfaceName}-failed`;
    expect(
      await Promise.all([
        sendTransfer(prefix, 101),
        sendTransfer(prefix, "1"),
        sendTransfer(prefix, 1, { name: "transfr" }),
        sendTransfer(prefix, 1, { token: TOKEN_BY_ROLE.admin }),
        sendTransfer(prefix, 1, { token: createToken() }),
      ]),
    ).toMatchObject([
      { code: "rejected", applied: "no", cause: { name: "Overdrawn", balance: 100 } },
      { code: "invalid_input", applied: "no" },
      { code: "unknown_method", applied: "no" },
      { code: "forbidden", applied: "no" },
      { code: "unauthenticated", applied: "no" },
    ]);
    expect(await readBalances(prefix)).toEqual([100, 100]);
  });
});

test("each interface counts a transaction towards the user limit", async () => {
  const router = await cluster.addRouter({ http: "127.0.0.1:0", limits: { user: SINGLE_CALL_RATE } });
  const inputJson = JSON.stringify({ prefix: "user-limit", cents: 1 });
  const request = { router, token: TOKEN_BY_ROLE.client, name: "transfer", inputJson };
  expect(await sendByHttp(request)).toHaveProperty("reply");
  for (const send of [sendByHttp, sendByGrpc, sendByCli])
    expect(await send(request)).toMatchObject({ code: "rate_limited", applied: "no" });
  expect(await readBalances("user-limit")).toEqual([101, 99]);
});

test("transactions on different entities do not share an entity limit", async () => {
  const router = await cluster.addRouter({ http: "127.0.0.1:0", limits: { entity: SINGLE_CALL_RATE } });
  for (const prefix of ["entity-limit-1", "entity-limit-2"]) {
    const inputJson = JSON.stringify({ prefix, cents: 1 });
    expect(
      await sendByHttp({ router, token: TOKEN_BY_ROLE.client, name: "transfer", inputJson }),
    ).toHaveProperty("reply");
  }
});
