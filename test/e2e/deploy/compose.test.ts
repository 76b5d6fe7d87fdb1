import { spawnSync } from "node:child_process";
import { connect as connectToNats } from "@nats-io/transport-node";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../../client/index.ts";
import { openStore } from "../../../store/open-store.ts";
import { RECORD_PREFIX } from "../../../store/records/keys.ts";
import { dialAdmin } from "../../../transport/grpc/client.ts";
import { REPOSITORY_ROOT } from "../../support/subprocess.ts";
import {
  canRunDeployment,
  ComposeDeployment,
  connectClient,
  getRouterAddress,
  stopContainers,
} from "./compose-deployment.ts";
import { SECRET_NAMES, secrets, services } from "./compose-file.ts";

async function countEntities(storeUrl: string): Promise<number> {
  const store = await openStore(storeUrl, { insecure: true });
  return (await store.list(RECORD_PREFIX, 100).finally(() => store.close())).entries.length;
}

test.skipIf(spawnSync("docker-compose", ["version"]).error)(
  "docker-compose parses the file as these tests do, and requires each secret",
  () => {
    const runConfig = (environment: object) =>
      spawnSync("docker-compose", ["--env-file", "/dev/null", "config", "--format", "json"], {
        cwd: REPOSITORY_ROOT,
        env: { PATH: process.env.PATH, ...environment },
        encoding: "utf8",
      });
    const resolved = JSON.parse(runConfig(secrets).stdout.replaceAll("$$", "$")).services;
    for (const [name, { command = null, environment, healthcheck }] of Object.entries<any>(services))
      expect(resolved[name]).toMatchObject({ command, environment, healthcheck: { test: healthcheck.test } });
    for (const name of SECRET_NAMES) expect(runConfig({ ...secrets, [name]: "" }).stderr).toContain(name);
  },
);

test("no replica asks for a host port that another can have", () => {
  expect(services.router.ports).toEqual(["127.0.0.1::7400"]);
});

test("the stores, which have no TLS, publish no port, and PostgreSQL has data checksums", () => {
  expect(Object.keys(services).filter((name) => services[name].ports)).toEqual(["router"]);
  expect(services.postgres.environment.POSTGRES_INITDB_ARGS).toContain("--data-checksums");
  expect(services.node.environment.SHARDLING_STORE).not.toContain("durability=");
});

test.skipIf(!canRunDeployment)("every NATS server reports sync_always to Shardling's user", async () => {
  const [{ host }] = await new ComposeDeployment().startNats();
  const connection = await connectToNats({ servers: host, user: "shardling", pass: secrets.NATS_PASSWORD });
  onTestFinished(() => connection.close());
  const requestSyncSettings = async () => {
    const options = { strategy: "count", maxMessages: 3, maxWait: 2000 } as const;
    const replies = await connection.requestMany("$SYS.REQ.SERVER.PING.JSZ", "", options);
    return Array.fromAsync(replies, (reply) => reply.json<any>().data.config.sync_always);
  };
  await expect.poll(requestSyncSettings, { timeout: 20_000 }).toEqual([true, true, true]);
});

test.skipIf(!canRunDeployment)(
  "the services store entities in PostgreSQL, and scale down without losing a deposit",
  async () => {
    const deployment = new ComposeDeployment();
    await Promise.all([deployment.startNats(), deployment.startPostgres()]);
    const { routers, nodes } = await deployment.startCluster();
    const admin = dialAdmin(getRouterAddress(routers[0]), { token: secrets.ADMIN_TOKEN });
    onTestFinished(() => admin.close());
    const countMembers = async () => {
      const status: any = await admin.runOperation("status", {}, 20_000);
      return [status.routers.length, status.nodes.length];
    };
    // A listing of the members may come from a replica that lags.
    await expect.poll(countMembers, { timeout: 20_000 }).toEqual([2, 3]);
    await expect(connect({ routers: routers.map(getRouterAddress) })).rejects.toMatchObject({
      code: "unauthenticated",
    });

    const client = await connectClient(routers);
    const depositToAll = () =>
      Promise.all(Array.from({ length: 30 }, (_, id) => client.entity<any>("account", `${id}`).deposit(10)));
    expect(await depositToAll()).toEqual(Array(30).fill(10));
    const exitCodes = stopContainers([routers[0], nodes[0]]);
    expect(await depositToAll()).toEqual(Array(30).fill(20));
    expect(await exitCodes).toEqual([0, 0]);

    const { SHARDLING_STORE, SHARDLING_STATE_STORE } = deployment.getEnvironment("node");
    expect(await countEntities(SHARDLING_STATE_STORE!)).toBe(30);
    expect(await countEntities(SHARDLING_STORE!)).toBe(0);
    const output = deployment.containers.map(({ stderr }) => stderr).join("");
    for (const secret of Object.values(secrets)) expect(output).not.toContain(secret);
  },
);

test.skipIf(!canRunDeployment)("without SHARDLING_INSECURE, the store password is not sent", async () => {
  const deployment = new ComposeDeployment();
  await Promise.all([deployment.startNats(), deployment.startPostgres()]);
  const node = deployment.startReplica("node", { SHARDLING_INSECURE: undefined });
  expect(await node.exited).toBe(1);
  expect(node.stderr).toMatch(/cannot open store "postgres:.*--insecure/);
});
