import { Socket } from "node:net";
import { join } from "node:path";
import { nkeys } from "@nats-io/transport-node";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { resolveNodeSettings } from "../../../../shard-node/settings.ts";
import { connectToFirstServer } from "../../../../store/nats/connect.ts";
import { parseNatsUrl, parseProtectedUrl } from "../../../../store/nats/url.ts";
import { openStore } from "../../../../store/open-store.ts";
import { counter } from "../../../fixtures/counter.ts";
import { createCertificateAuthority } from "../../../support/certificates.ts";
import { createNatsUrl, isNatsAvailable, startNats } from "../../../support/nats.ts";
import { captureRejection } from "../../../support/outcomes.ts";
import { createTempDirectory } from "../../../support/subprocess.ts";

const authority = createCertificateAuthority("trusted");
const writeTempFile = (text: string) => join(createTempDirectory({ file: `${text}\n` }), "file");

async function startServerWithConfig(config: string, jetstream = true): Promise<string> {
  const nats = await startNats({ config, jetstream });
  onTestFinished(() => nats.stop());
  return nats.servers[0].address;
}

async function expectStoreOpens(url: string): Promise<void> {
  const store = await openStore(`${url}${url.includes("?") ? "&" : "?"}durability=assumed`);
  expect(await store.get("missing").finally(() => store.close())).toBeUndefined();
}

async function expectOpenFails(url: string, expectedMessage: RegExp): Promise<void> {
  const { message } = await captureRejection(openStore(url));
  expect(message).toMatch(expectedMessage);
  expect(message).not.toContain("hunter");
}

function createJwt(signer: any, subject: any, nats: object): string {
  const encodeSegment = (value: object) => Buffer.from(JSON.stringify(value)).toString("base64url");
  const claims = {
    iss: signer.getPublicKey(),
    sub: subject.getPublicKey(),
    iat: 1,
    nats: { ...nats, version: 2 },
  };
  const signedText = `${encodeSegment({ typ: "JWT", alg: "ed25519-nkey" })}.${encodeSegment(claims)}`;
  return `${signedText}.${Buffer.from(signer.sign(Buffer.from(signedText))).toString("base64url")}`;
}

describe.skipIf(!isNatsAvailable)("a NATS store authenticates with", () => {
  test("a user and password", async () => {
    const host = await startServerWithConfig('authorization { user: me, password: "hunter2@/" }');
    await expectStoreOpens(`nats://me:hunter2%40%2F@${host}`);
    await expectStoreOpens(`nats://me:@${host}?password-file=${writeTempFile("hunter2@/")}`);
    await expectOpenFails(`nats://me:hunter3@${host}`, /authorization/i);
    await expectOpenFails(`nats://me:@${host}?password-file=hunter2`, /password-file: ENOENT/);
    await expectOpenFails(`nats://me:hunter2%40%2F@${host}?tls=true`, /does not support 'tls'/);
  });

  test("a token", async () => {
    const host = await startServerWithConfig("authorization { token: hunter2 }");
    await expectStoreOpens(`nats://:hunter2@${host}`);
    await expectStoreOpens(`nats://${host}?token-file=${writeTempFile("hunter2")}`);
    await expectOpenFails(`nats://:hunter3@${host}`, /authorization/i);
  });

  test("a creds file", async () => {
    const [operator, account, user] = [nkeys.createOperator(), nkeys.createAccount(), nkeys.createUser()];
    const limits = { subs: -1, data: -1, payload: -1 };
    const accountJwt = createJwt(operator, account, { type: "account", limits: { ...limits, conn: -1 } });
    const host = await startServerWithConfig(
      `operator: "${writeTempFile(createJwt(operator, operator, { type: "operator" }))}"
       resolver: MEMORY
       resolver_preload { ${account.getPublicKey()}: "${accountJwt}" }`,
      false,
    );
    const formatPemBlock = (name: string, text: string) =>
      `-----BEGIN ${name}-----\n${text}\n------END ${name}------`;
    const writeCredsFile = (keyPair: any) =>
      writeTempFile(
        `${formatPemBlock("NATS USER JWT", createJwt(account, user, { type: "user", ...limits }))}\n\n` +
          formatPemBlock("USER NKEY SEED", Buffer.from(keyPair.getSeed()).toString()),
      );
    const { connection } = await connectToFirstServer(
      parseNatsUrl(`nats://${host}?creds=${writeCredsFile(user)}`),
      new AbortController().signal,
    );
    await connection.flush().finally(() => connection.close());
    await expectOpenFails(`nats://${host}?creds=${writeCredsFile(nkeys.createUser())}`, /authorization/i);
    await expectOpenFails(`nats://${host}?creds=${writeTempFile("hunter2")}`, /credentials/);
  });

  test("mutual TLS", async () => {
    const startTlsServer = ({ cert, key }: { cert: string; key: string }) =>
      startServerWithConfig(
        `tls { cert_file: "${cert}", key_file: "${key}", ca_file: "${authority.ca}", verify: true }`,
      );
    const { cert, key } = authority.issueCertificate();
    const clientCertificateQuery = `tls-cert=${cert}&tls-key=${key}`;
    const host = await startTlsServer({ cert, key });
    await expectStoreOpens(`nats://${host}?tls-ca=${authority.ca}&${clientCertificateQuery}`);
    await expectOpenFails(`nats://${host}?${clientCertificateQuery}`, /certificate/);
    await expectOpenFails(`nats://${host}?tls-ca=${authority.ca}`, /cannot open store/);
    await expectOpenFails(
      `nats://${await startTlsServer(authority.issueCertificate("DNS:localhost"))}?tls-ca=${authority.ca}&${clientCertificateQuery}`,
      /altnames/,
    );
  });
});

describe.skipIf(!isNatsAvailable)("NATS credentials for a non-loopback host", () => {
  // It resolves to 127.0.0.1, but the guard does not resolve names.
  const HOST = "127.1";
  const event = { id: "1", entity: { type: "type", id: "id" }, sequence: 1, at: 0, event: 1 };
  const publishEvent = (store: string, insecure: boolean) => {
    const publisher = resolveNodeSettings({ entities: [counter], store, insecure }).eventPublisher!;
    return publisher.publish(event).finally(() => publisher.close());
  };

  test.for([
    `me:hunter2@${HOST}:PORT`,
    `:hunter2@${HOST}:PORT`,
    `me:hunter2@127.0.0.1:PORT,${HOST}:PORT`,
    `me:@${HOST}:PORT?password-file=hunter2`,
    `${HOST}:PORT?token-file=hunter2`,
    `${HOST}:PORT?creds=hunter2`,
  ])("are rejected without TLS, before any socket opens: %s", async (template) => {
    const url = `nats://${template.replaceAll("PORT", (await startServerWithConfig("")).split(":")[1])}`;
    const connect = vi.spyOn(Socket.prototype, "connect");
    onTestFinished(() => connect.mockRestore());
    await expectOpenFails(url, /without TLS; add tls=true .* --insecure/);
    await expect(publishEvent(url, false)).rejects.toThrow("without TLS");
    expect(connect).not.toHaveBeenCalled();
  });

  test("are sent with insecure, by the store and by the events connection", async () => {
    const address = await startServerWithConfig("authorization { token: hunter2 }");
    const url = createNatsUrl(`:hunter2@${address.replace("127.0.0.1", HOST)}`);
    const store = await openStore(url, { insecure: true });
    expect(await store.get("missing").finally(() => store.close())).toBeUndefined();
    await expect(publishEvent(url, true)).resolves.toBeUndefined();
  });

  test("are accepted with TLS, and a URL without credentials is always accepted", () => {
    expect(parseProtectedUrl(`nats://me:hunter2@${HOST}?tls=true`, false).tls).toEqual({});
    expect(parseProtectedUrl(`nats://${HOST}`, false).credentials).toEqual({});
  });
});
