/** "Moving entities from NATS to PostgreSQL" in docs/operations.md. */
import { exec } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { waitUntil } from "../../support/wait-until.ts";
import { canRunDeployment, ComposeDeployment, connectClient, stopContainers } from "./compose-deployment.ts";
import { getDocumentedBlocks } from "./project-files.ts";

const [composeScript, kubernetesScript] = getDocumentedBlocks("sh").filter((script) =>
  script.includes("shardling adopt"),
);
const COMPOSE_RUN = "compose run --rm --no-deps -T node";
const KUBECTL_EXEC = "exec -i shardling-maintenance --";

/** Runs the command of `docker compose run` on the host, and prints any other invocation. */
const DOCKER_STUB = `case "$*" in
  "${COMPOSE_RUN} "*) shift ${COMPOSE_RUN.split(" ").length}; exec "$@" ;;
  *) echo "docker $*" ;;
esac`;

test.skipIf(!canRunDeployment)(
  "nodes and routers do not start while the entities are in NATS, and serve them after the documented move",
  { timeout: 180_000 },
  async () => {
    const deployment = new ComposeDeployment();
    const expectedBalances = Array.from({ length: 30 }, (_, index) => 1000 + index);

    const oldNatsServers = await deployment.startNats("test/e2e/deploy/nats-0.1.conf");
    const oldCluster = await deployment.startCluster({
      replicaCount: 1,
      overrides: { SHARDLING_STATE_STORE: undefined },
    });
    const oldClient = await connectClient(oldCluster.routers);
    await Promise.all(
      expectedBalances.map((cents, id) => oldClient.entity<any>("account", `${id}`).deposit(cents)),
    );
    await oldClient.close();
    await stopContainers([...oldCluster.routers, ...oldCluster.nodes]);
    await stopContainers(oldNatsServers);

    await Promise.all([deployment.startNats(), deployment.startPostgres()]);
    async function expectStartupError(message: RegExp): Promise<void> {
      for (const container of ["node", "router"].map((name) => deployment.startReplica(name))) {
        await waitUntil(() => container.child.exitCode !== null);
        expect(await container.exited).toBe(1);
        expect(container.stderr).toMatch(message);
      }
    }
    await expectStartupError(
      /its entities are in --store.*shardling export.*shardling adopt.*shardling import/,
    );

    deployment.installScript("docker", DOCKER_STUB);
    const runScript = (script: string) =>
      promisify(exec)(script, { cwd: deployment.directory, env: deployment.getEnvironment("node") });
    const omitLines = (pattern: RegExp) => composeScript.replace(pattern, "");
    // The move is interrupted between adopt and import, and then continues from the import.
    await runScript(omitLines(/.*shardling import <.*/));
    await expectStartupError(/run `shardling import FILE`/);

    const readBackup = () => readFileSync(join(deployment.directory, "entities.jsonl"), "utf8");
    const backup = readBackup();
    await expect(runScript(composeScript)).rejects.toMatchObject({ stdout: "" });
    expect(readBackup()).toBe(backup);

    const { stdout, stderr } = await runScript(omitLines(/.*shardling (export|import --verify|adopt).*/g));
    expect(stderr).toContain("imported 30 entities");
    expect(stdout).toBe("docker compose up --wait\n");

    const client = await connectClient((await deployment.startCluster({ replicaCount: 1 })).routers);
    const balances = expectedBalances.map((_, id) => client.entity<any>("account", `${id}`).balance());
    expect(await Promise.all(balances)).toEqual(expectedBalances);
  },
);

test("the Kubernetes move runs the same commands as the compose move", () => {
  const getCommands = (script: string, prefix: string) =>
    script.split("\n").flatMap((line) => line.split(prefix).slice(1));
  expect(getCommands(composeScript, COMPOSE_RUN)).toHaveLength(4);
  expect(getCommands(kubernetesScript, KUBECTL_EXEC)).toEqual(getCommands(composeScript, COMPOSE_RUN));
});
