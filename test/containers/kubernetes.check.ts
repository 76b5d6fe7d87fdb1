/** Submits the manifests to a real API server on loopback, which validates them. It has no kubelet, so no pod runs. */
import { spawn } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { globSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { readProjectFile } from "../e2e/deploy/project-files.ts";
import { createCertificateAuthority } from "../support/certificates.ts";
import { findInstalledProgram } from "../support/debian.ts";
import { reservePorts } from "../support/reserve-ports.ts";
import { createTempDirectory, REPOSITORY_ROOT } from "../support/subprocess.ts";
import { retryUntilSuccess } from "../support/wait-until.ts";
import { runProgram } from "./engine.ts";

const TOKEN = "test-administrator";
const authority = createCertificateAuthority("kubernetes-api");

function startServer(program: string, flags: Record<string, string | number>): void {
  const server = spawn(
    program,
    Object.entries(flags).map(([name, value]) => `--${name}=${value}`),
    { stdio: ["ignore", "ignore", "pipe"] },
  );
  const stderr = text(server.stderr);
  const exit = once(server, "exit");
  onTestFinished(async ({ task }) => {
    server.kill("SIGKILL");
    await exit;
    if (task.result?.state === "fail") console.error((await stderr).slice(-1000));
  });
}

/** Returns a function that runs kubectl on the new server, and on no cluster of the user's. */
async function startApiServer() {
  const signingKey = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({
    type: "pkcs1",
    format: "pem",
  });
  const directory = createTempDirectory({
    "signing.key": signingKey as string,
    tokens: `${TOKEN},admin,1,system:masters\n`,
    kubeconfig: "",
  });
  const { cert, key } = authority.issueCertificate("IP:127.0.0.1");
  const [etcdUrl, peerUrl, apiUrl] = (await reservePorts(3)).map((port) => `//127.0.0.1:${port}`);
  startServer("etcd", {
    "data-dir": join(directory, "etcd"),
    "listen-client-urls": `http:${etcdUrl}`,
    "advertise-client-urls": `http:${etcdUrl}`,
    "listen-peer-urls": `http:${peerUrl}`,
  });
  startServer("kube-apiserver", {
    "etcd-servers": `http:${etcdUrl}`,
    "bind-address": "127.0.0.1",
    "secure-port": apiUrl.split(":")[1],
    "advertise-address": "127.0.0.1",
    "endpoint-reconciler-type": "none",
    "tls-cert-file": cert,
    "tls-private-key-file": key,
    "token-auth-file": join(directory, "tokens"),
    "service-account-issuer": "test",
    "service-account-key-file": join(directory, "signing.key"),
    "service-account-signing-key-file": join(directory, "signing.key"),
    // No controller creates the default service account.
    "disable-admission-plugins": "ServiceAccount",
  });
  const connectionFlags = [
    `--kubeconfig=${join(directory, "kubeconfig")}`,
    `--cache-dir=${join(directory, "cache")}`,
    `--server=https:${apiUrl}`,
    `--certificate-authority=${authority.ca}`,
    `--token=${TOKEN}`,
  ];
  const runKubectl = (...kubectlArguments: string[]) =>
    runProgram(["kubectl", ...connectionFlags, ...kubectlArguments]);
  await retryUntilSuccess(() => runKubectl("get", "namespace", "default"));
  return runKubectl;
}

test.runIf(["etcd", "kube-apiserver", "kubectl"].every(findInstalledProgram))(
  "the API server accepts every manifest with strict validation, and rejects a misspelled field",
  async () => {
    const runKubectl = await startApiServer();
    const submitManifest = (path: string) =>
      runKubectl(
        "create",
        "--dry-run=server",
        "--validate=strict",
        "--warnings-as-errors",
        "--filename",
        path,
      );
    const paths = globSync("deploy/*.yaml", { cwd: REPOSITORY_ROOT });
    expect(paths).toContain("deploy/kubernetes.yaml");
    for (const path of paths) {
      const resourceCount = readProjectFile(path).match(/^kind:/gm)!.length;
      expect((await submitManifest(path)).split("\n"), path).toHaveLength(resourceCount);
    }
    const misspelled = readProjectFile("deploy/kubernetes.yaml").replace("readinessProbe", "readynessProbe");
    const directory = createTempDirectory({ "misspelled.yaml": misspelled });
    await expect(submitManifest(join(directory, "misspelled.yaml"))).rejects.toThrow(
      /unknown field.*readynessProbe/,
    );
  },
);
