import { exec, spawnSync } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { defineEntity } from "../../../entity/index.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { TOKEN_BY_ROLE, TOKEN_LIST } from "../../support/auth-tokens.ts";
import { createCertificateAuthority, readTextFile } from "../../support/certificates.ts";
import { expectOneLineError, parseJsonOutput, runCli, startCliServer } from "../../support/cli.ts";
import { createTempDirectory, REPOSITORY_ROOT } from "../../support/subprocess.ts";

const { ca, issueCertificate } = createCertificateAuthority("cli");
const { cert, key } = issueCertificate();

test("flags and environment variables secure a named cluster, and no output contains a secret", async () => {
  const directory = createTempDirectory({ tokens: TOKEN_LIST, admin: `${TOKEN_BY_ROLE.admin}\n` });
  const tlsVariables = {
    SHARDLING_TLS_CA: ca,
    SHARDLING_TLS_CERT: cert,
    SHARDLING_TLS_KEY: readTextFile(key),
  };
  const env = {
    ...tlsVariables,
    SHARDLING_STORE: `file:${directory}/store`,
    SHARDLING_LISTEN: "127.0.0.1:0",
    SHARDLING_LOG_LEVEL: "debug",
  };
  const flags = ["--tls-client-ca", ca, "--cluster", "blue", "--state-store", `file:${directory}/state`];
  const [node, router] = await Promise.all([
    startCliServer(["node", "test/fixtures/module.ts", ...flags], { ...env, SHARDLING_TOKENS: TOKEN_LIST }),
    startCliServer(["router", ...flags, "--tokens-file", join(directory, "tokens")], env),
  ]);
  const clientVariables = {
    ...tlsVariables,
    SHARDLING_ROUTER: router.address,
    SHARDLING_TOKEN: TOKEN_BY_ROLE.client,
  };
  const adminFlags = ["--json", "--token-file", join(directory, "admin")];
  const id = '{"order":"a","line":1}';

  expect(parseJsonOutput(await runCli(["call", "line", id, "add", "5"], clientVariables))).toBe(5);
  const [inspected, status, forbidden, help] = await Promise.all([
    runCli(["inspect", "line", id, ...adminFlags], clientVariables),
    runCli(["status", ...adminFlags], clientVariables),
    runCli(["dead-letters", "list"], clientVariables),
    runCli(["router", "--help"], { ...env, SHARDLING_TOKENS: TOKEN_LIST }),
  ]);
  expect(parseJsonOutput(inspected).state).toEqual({ count: 5 });
  expect(parseJsonOutput(status).nodes).toHaveLength(1);
  expectOneLineError(forbidden, "requires the admin permission");
  const allOutput = JSON.stringify([status, forbidden, help, node.log, router.log]);
  for (const secret of [...Object.values(TOKEN_BY_ROLE), readTextFile(key).split("\n")[1]])
    expect(allOutput).not.toContain(secret);
});

test("SHARDLING_INSECURE=false does not allow a router to listen on a non-loopback address", async () => {
  // The store URL is invalid too, so nothing would listen even if the address check passed.
  const result = await runCli(["router", "--listen", "0.0.0.0:0", "--store", "none"], {
    SHARDLING_INSECURE: "false",
  });
  expectOneLineError(result, "is not a loopback address");
});

test.skipIf(spawnSync("grpcurl", ["-version"]).error)(
  "the documented grpcurl commands call an entity",
  async () => {
    const account = defineEntity({
      name: "account",
      initial: () => 0,
      commands: { deposit: (ctx, amount: number) => (ctx.state += amount) },
    });
    const cluster = await startCluster({ entities: [account] });
    const securedCluster = await startCluster({
      entities: [account],
      routerCount: 0,
      security: { tokens: TOKEN_LIST, tls: { ca, cert, key } },
    });
    // Added separately, so that the harness connects no client.
    await securedCluster.addRouter();
    const commands = readTextFile(join(REPOSITORY_ROOT, "docs/security.md")).match(/^grpcurl [^`]+/gm)!;
    expect(commands).toHaveLength(2);
    const options = {
      cwd: createTempDirectory({ "ca.crt": readTextFile(ca) }),
      env: { ...process.env, SHARDLING_TOKEN: TOKEN_BY_ROLE.client },
    };
    for (const [index, { routers }] of [cluster, securedCluster].entries()) {
      expect(commands[index]).toContain("127.0.0.1:7400");
      const { stdout } = await promisify(exec)(
        commands[index].replace("127.0.0.1:7400", routers[0].address),
        options,
      );
      expect(Object.values(JSON.parse(stdout))).toEqual(["10"]);
    }
  },
);
