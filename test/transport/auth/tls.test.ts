import { join } from "node:path";
import { expect, test } from "vitest";
import { defineEntity } from "../../../entity/index.ts";
import { dialAdmin } from "../../../transport/grpc/client.ts";
import { counter } from "../../fixtures/counter.ts";
import { type InProcessCluster, startCluster } from "../../harness/in-process-cluster.ts";
import { TOKEN_BY_ROLE, TOKEN_LIST } from "../../support/auth-tokens.ts";
import { createCertificateAuthority, readTextFile, replaceFile } from "../../support/certificates.ts";
import { captureRejection } from "../../support/outcomes.ts";
import { createTempDirectory } from "../../support/subprocess.ts";
import { waitUntil } from "../../support/wait-until.ts";

/** Reaches a counter from a node. */
const forwarder = defineEntity({
  name: "forwarder",
  initial: () => null,
  commands: { add: (ctx, id: string) => ctx.send(counter, id).add(1) },
  queries: { count: (ctx, id: string) => ctx.call(counter, id).count() },
});
const trustedAuthority = createCertificateAuthority("trusted");
const otherAuthority = createCertificateAuthority("other");
const { ca } = trustedAuthority;

async function requestStatus({ routers }: InProcessCluster, tls: any) {
  const admin = dialAdmin(routers[0].address, { token: TOKEN_BY_ROLE.admin, tls });
  return admin.runOperation("status", {}, 20_000).finally(() => admin.close());
}

test("mutual TLS covers every hop, and rejects a peer whose certificate cannot be verified", async () => {
  const serverName = "shardling";
  const tls = { ca, serverName, ...trustedAuthority.issueCertificate("DNS:app") };
  const serverTls = { ca, serverName, clientCa: ca, ...trustedAuthority.issueCertificate("DNS:shardling") };
  const cluster = await startCluster({
    entities: [counter, forwarder],
    nodeCount: 2,
    security: { tokens: TOKEN_LIST, tls: serverTls },
    clientOptions: { token: TOKEN_BY_ROLE.client, tls },
  });
  await cluster.moveEntity(forwarder, "from", "node-1");
  await cluster.moveEntity(counter, "to", "node-2");
  await cluster.client.entity(forwarder, "from").add("to");
  await waitUntil(async () => (await cluster.client.entity(forwarder, "from").count("to")) === 1);
  const inlineTls = {
    serverName,
    ca: readTextFile(ca),
    cert: readTextFile(tls.cert),
    key: readTextFile(tls.key),
  };
  const directClient = await cluster.connect({ token: TOKEN_BY_ROLE.client, tls: inlineTls, direct: true });
  expect(await directClient.entity(counter, "to").add(1)).toBe(2);
  expect(await requestStatus(cluster, tls)).toHaveProperty("nodes.length", 2);

  for (const [invalidTls, expectedMessage] of [
    [undefined, /./],
    [{ ca, serverName }, /./],
    [{ ca, serverName, ...otherAuthority.issueCertificate() }, /./],
    [{ ...tls, ca: otherAuthority.ca }, /certificate/],
    [{ ...tls, ca: undefined }, /certificate/],
    [{ ...tls, serverName: undefined }, /IP: 127.0.0.1 is not in the cert/],
    [{ ...tls, serverName: "other" }, /altnames/],
  ] as const) {
    const error = await captureRejection(requestStatus(cluster, invalidTls));
    expect(error).toMatchObject({ code: "unavailable", message: expect.stringMatching(expectedMessage) });
  }
  const nodeConnection = dialAdmin(cluster.nodes[0].address, {
    token: TOKEN_BY_ROLE.admin,
    tls: { ca, serverName },
  });
  expect((await captureRejection(nodeConnection.runOperation("status", {}, 20_000))).message).not.toMatch(
    /implement/,
  );
  nodeConnection.close();
});

test("the CA and the certificates can be rotated without interrupting calls", async () => {
  const oldCertificate = trustedAuthority.issueCertificate();
  const directory = createTempDirectory({
    ca: readTextFile(ca),
    cert: readTextFile(oldCertificate.cert),
    key: readTextFile(oldCertificate.key),
  });
  const tls = { ca: join(directory, "ca"), cert: join(directory, "cert"), key: join(directory, "key") };
  const cluster = await startCluster({
    entities: [counter],
    security: { tokens: TOKEN_LIST, tls: { ...tls, clientCa: tls.ca } },
    clientOptions: { token: TOKEN_BY_ROLE.client, tls },
    reloadsCredentialsQuickly: true,
  });
  const entity = cluster.client.entity(counter, "a");
  const admin = dialAdmin(cluster.routers[0].address, { token: TOKEN_BY_ROLE.admin, tls });
  await admin.runOperation("status", {}, 20_000);
  const waitForLogOnBothServers = (message: string) =>
    waitUntil(
      () =>
        new Set(cluster.logs.filter((log) => log.message === message).map(({ server }) => server)).size === 2,
    );

  const newCertificate = otherAuthority.issueCertificate();
  replaceFile(tls.cert, readTextFile(newCertificate.cert));
  await waitForLogOnBothServers("reload failed; keeping the old certificates");
  await requestStatus(cluster, { ca, ...oldCertificate });
  expect(await entity.add(1)).toBe(1);

  replaceFile(tls.key, readTextFile(newCertificate.key));
  replaceFile(tls.ca, readTextFile(otherAuthority.ca));
  await waitForLogOnBothServers("reloaded the certificates");
  expect(await entity.add(1)).toBe(2);
  await admin.runOperation("status", {}, 20_000).finally(() => admin.close());
  await captureRejection(requestStatus(cluster, { ca: otherAuthority.ca, ...oldCertificate }));
  await cluster.addNode();
  await cluster.moveEntity(counter, "a", "node-2");
  expect(await entity.add(1)).toBe(3);
});
