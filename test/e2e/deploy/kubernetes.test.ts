import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { parseNatsUrl } from "../../../store/nats/url.ts";
import { openStore } from "../../../store/open-store.ts";
import { createCertificateAuthority, readTextFile } from "../../support/certificates.ts";
import { isPostgresAvailable, startPostgres } from "../../support/postgres.ts";
import { createTempDirectory } from "../../support/subprocess.ts";
import { readProjectFile } from "./project-files.ts";

const documents = ["deploy/kubernetes.yaml", "deploy/maintenance-pod.yaml"].flatMap((path) =>
  parseAllDocuments(readProjectFile(path)),
);
const resources = documents.map((document) => document.toJS());
const findResource = (kind: string) => resources.find((resource) => resource.kind === kind);
const settings = findResource("ConfigMap").data;
const postgresPod = findResource("StatefulSet").spec.template.spec;
const authority = createCertificateAuthority("kubernetes");

/** The file names of each secret that docs/operations.md creates. */
const documentedSecrets = new Map(
  readProjectFile("docs/operations.md")
    .replaceAll("\\\n", "")
    .matchAll(/create secret generic (\S+)(.*)/g)
    .map(([, name, flags]) => [name, flags.match(/(?<=--from-file=)\S+/g)!]),
);

function getMountedSecretFiles(pod: any): string[] {
  const { secret, projected } = pod.volumes.find(({ name }) => name === "secrets");
  if (secret) return documentedSecrets.get(secret.secretName)!;
  return projected.sources.flatMap(({ secret: { name, items } }) =>
    documentedSecrets.get(name)!.filter((file) => !items || items.some(({ key }) => key === file)),
  );
}

const getReferencedSecretFiles = (value: object) => JSON.stringify(value).match(/(?<=\/secrets\/)[\w.-]+/g);

test("each pod mounts exactly the documented secret files that its settings reference", () => {
  expect(documents.flatMap(({ errors }) => errors)).toEqual([]);
  const shardlingPods = [
    ...resources.filter(({ kind }) => kind === "Deployment").map(({ spec }) => spec.template.spec),
    findResource("Pod").spec,
  ];
  expect(shardlingPods).toHaveLength(3);
  for (const pod of shardlingPods)
    expect(new Set(getMountedSecretFiles(pod))).toEqual(new Set(getReferencedSecretFiles(settings)));
  expect(new Set(getMountedSecretFiles(postgresPod))).toEqual(new Set(getReferencedSecretFiles(postgresPod)));
});

test("the NATS URL requires TLS, and no safety check is disabled", () => {
  const { addresses, tls } = parseNatsUrl(settings.SHARDLING_STORE);
  expect(addresses).toHaveLength(3);
  expect(tls).toEqual({ caFile: "/secrets/ca.crt" });
  expect(JSON.stringify(resources)).not.toMatch(/insecure|durability=/i);
  expect(postgresPod.containers[0].env).toContainEqual({
    name: "POSTGRES_INITDB_ARGS",
    value: "--data-checksums",
  });
});

// test/shard-node/node/advertise.test.ts runs a node with these settings.
test("every listener accepts IPv4 and IPv6", () => {
  const listenAddresses = resources
    .filter(({ kind }) => kind === "Deployment")
    .map(({ spec }) => spec.template.spec.containers[0].args.at(-1));
  expect([settings.SHARDLING_HTTP, ...listenAddresses]).toEqual(["[::]:7480", "[::]:7400", "[::]:7401"]);
});

test("the selector of the documented move starts PostgreSQL, and no node or router", () => {
  const selected = resources.filter(({ metadata }) => metadata.labels?.tier === "storage");
  expect(selected.map(({ kind }) => kind)).toEqual(["ConfigMap", "Service", "StatefulSet"]);
});

test.skipIf(!isPostgresAvailable)("the state store URL opens PostgreSQL only over verified TLS", async () => {
  const server = await startPostgres();
  onTestFinished(() => server.stop());
  await server.runSql("CREATE DATABASE shardling");
  const secretsDirectory = createTempDirectory({
    "ca.crt": readTextFile(authority.ca),
    // The documented openssl command writes a trailing newline.
    "postgres-password": `${new URL(server.url).password}\n`,
  });
  const storeUrl = settings.SHARDLING_STATE_STORE.replace(
    "@shardling-postgres/",
    `@localhost:${server.port}/`,
  ).replaceAll("/secrets/", join(secretsDirectory, "/"));
  await expect(openStore(storeUrl)).rejects.toThrow("SSL");

  const restartWithCertificate = (hostName: string) => {
    const { cert, key } = authority.issueCertificate(`DNS:${hostName}`);
    server.write("postgres.crt", readTextFile(cert));
    server.write("postgres.key", readTextFile(key));
    const flags: string[] = postgresPod.containers[0].args.slice(1);
    // A relative path is resolved in the data directory.
    return server.restart(flags.map((flag) => flag.replace(/^--/, "").replace("/secrets/", "")));
  };
  await restartWithCertificate("other-host");
  await expect(openStore(storeUrl)).rejects.toThrow("other-host");
  await restartWithCertificate("localhost");
  const store = await openStore(storeUrl);
  onTestFinished(() => store.close());
  expect(await store.get("absent")).toBeUndefined();
});
