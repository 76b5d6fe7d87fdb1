import { service as health } from "grpc-health-check";
import { expect, test } from "vitest";
import { exchangeMethod } from "../../../proto/services.ts";
import { counter } from "../../fixtures/counter.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { TOKEN_AUTH_OPTIONS, TOKEN_BY_ROLE } from "../../support/auth-tokens.ts";
import { addGrpcHeader, openRpc, openSession, sendRpc } from "../../support/raw-grpc.ts";
import { waitUntil } from "../../support/wait-until.ts";

const decodeStatus = (message: Buffer) => health.Check.responseDeserialize(message).status;

test.for(["routers", "nodes"] as const)(
  "%s report NOT_SERVING to unauthenticated health checks while draining",
  async (serverKind) => {
    const [server] = (await startCluster({ entities: [counter], ...TOKEN_AUTH_OPTIONS }))[serverKind];
    const session = openSession(server.address);
    const checkHealth = async () =>
      decodeStatus((await sendRpc(session, health.Check.path, undefined, Buffer.alloc(0))).messages[0]);
    const watchRpc = openRpc(session, health.Watch.path);
    watchRpc.stream.end(addGrpcHeader(Buffer.alloc(0)));
    // An open stream keeps the server in the draining state.
    const openExchange = openRpc(session, exchangeMethod.path, TOKEN_BY_ROLE.client);
    await waitUntil(() => openExchange.messages.length > 0 && watchRpc.messages.length > 0);
    expect(await checkHealth()).toBe("SERVING");

    const stopped = server.stop();
    expect(await checkHealth()).toBe("NOT_SERVING");
    await waitUntil(() => watchRpc.messages.length === 2);
    expect(watchRpc.messages.map(decodeStatus)).toEqual(["SERVING", "NOT_SERVING"]);
    session.destroy();
    await stopped;
  },
);
