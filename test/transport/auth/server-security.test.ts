import { inspect } from "node:util";
import { expect, test } from "vitest";
import { getAuthorizationHeader } from "../../../transport/auth/client-credentials.ts";
import { type SecurityOptions, ServerSecurity } from "../../../transport/auth/server-security.ts";
import { TOKEN_BY_ROLE, TOKEN_LIST } from "../../support/auth-tokens.ts";
import { createCertificateAuthority, readTextFile } from "../../support/certificates.ts";
import { captureThrownError } from "../../support/outcomes.ts";

const { ca, issueCertificate } = createCertificateAuthority("settings");
const tls = issueCertificate();
const NON_LOOPBACK_ADDRESSES = [
  "0.0.0.0:1",
  "[::]:1",
  "10.0.0.1:1",
  "127.0.0.1.example:1",
  "localhost.example:1",
];
const LOOPBACK_ADDRESSES = ["127.0.0.1:1", "127.8.9.10:1", "localhost:1", "[::1]:1"];

test.for<[string, SecurityOptions, RegExp | undefined]>([
  ["nothing", {}, /needs TLS .* and credentials/],
  ["tokens alone", { tokens: TOKEN_LIST }, /needs TLS \([^)]*\);/],
  ["TLS alone", { tls: { ...tls, ca } }, /needs credentials/],
  ['insecure: "false"', { insecure: "false" as never }, /needs TLS/],
  ["TLS and tokens", { tls, tokens: TOKEN_LIST }, undefined],
  ["mutual TLS", { tls: { ...tls, clientCa: ca } }, undefined],
  ["insecure", { insecure: true }, undefined],
])("listening on a non-loopback address with %s", ([, options, expectedError]) => {
  const security = new ServerSecurity(options);
  for (const address of LOOPBACK_ADDRESSES) security.checkListenAddress(address);
  for (const address of NON_LOOPBACK_ADDRESSES) {
    if (expectedError) expect(() => security.checkListenAddress(address)).toThrow(expectedError);
    else expect(() => security.checkListenAddress(address)).not.toThrow();
  }
});

test("a token is sent to a non-loopback address only with tls or insecure", () => {
  const expectedHeader = `Bearer ${TOKEN_BY_ROLE.client}`;
  for (const address of LOOPBACK_ADDRESSES)
    expect(getAuthorizationHeader({ token: `${TOKEN_BY_ROLE.client}\n` }, address)).toBe(expectedHeader);
  for (const address of NON_LOOPBACK_ADDRESSES) {
    expect(() => getAuthorizationHeader({ token: TOKEN_BY_ROLE.client, tls: false }, address)).toThrow(
      "in plaintext",
    );
    expect(getAuthorizationHeader({ token: TOKEN_BY_ROLE.client, tls: true }, address)).toBe(expectedHeader);
    expect(getAuthorizationHeader({ token: TOKEN_BY_ROLE.client, insecure: true }, address)).toBe(
      expectedHeader,
    );
  }
});

test("insecure does not disable token checks", () => {
  const security = new ServerSecurity({ tokens: TOKEN_LIST, insecure: true });
  expect(captureThrownError(() => security.authorize(undefined, "::1", ["client"])).code).toBe(
    "unauthenticated",
  );
});

const keyLine = readTextFile(tls.key).split("\n")[1];

test.for<[string, SecurityOptions]>([
  ["with the peer permission", { tokens: "" }],
  ["with the peer permission", { tokens: `client ${TOKEN_BY_ROLE.client}` }],
  ["line 1 of the tokens: expected PERMISSIONS", { tokens: TOKEN_BY_ROLE.client }],
  ["line 2 of the tokens: expected PERMISSIONS", { tokens: `# why; and who\n${TOKEN_BY_ROLE.client} peer` }],
  [
    "line 1 of the tokens: expected PERMISSIONS",
    { tokens: `peer ${TOKEN_BY_ROLE.peer}; ${TOKEN_BY_ROLE.client}` },
  ],
  [
    "line 3 of the tokens: expected PERMISSIONS",
    { tokens: `# old\rpeer ${TOKEN_BY_ROLE.peer}\r\n${TOKEN_BY_ROLE.client}` },
  ],
  ["16 to 512 characters", { tokens: `peer app ${TOKEN_BY_ROLE.client}` }],
  ["the same token", { tokens: `peer ${TOKEN_BY_ROLE.client}; client ${TOKEN_BY_ROLE.client}` }],
  ["not both", { tokens: TOKEN_LIST, tokensFile: ca }],
  ["cannot read the tokens file: ENOENT", { tokensFile: TOKEN_BY_ROLE.client }],
  ["a certificate and a key", { tls: { ca } }],
  ["given together", { tls: { cert: tls.cert } }],
  ["cannot be used", { tls: { cert: tls.cert, key: issueCertificate().key } }],
  ["cannot be used", { tls: { ...tls, clientCa: readTextFile(tls.key) } }],
  ["cannot be used", { tls: { ...tls, clientCa: "/dev/null" } }],
  ["cannot read the TLS key file", { tls: { cert: tls.cert, key: keyLine } }],
  ['no tls option "clientCA"', { tls: { ...tls, clientCA: ca } as never }],
])("invalid options are rejected, and the error contains no secret: %s (%#)", ([message, options]) => {
  const printedError = inspect(captureThrownError(() => new ServerSecurity(options)));
  expect(printedError).toContain(message);
  expect(printedError).not.toContain(TOKEN_BY_ROLE.client);
  expect(printedError).not.toContain(keyLine);
});
