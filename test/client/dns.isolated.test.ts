import { expect, test, vi } from "vitest";
import { counter } from "../fixtures/counter.ts";
import { startCluster } from "../harness/in-process-cluster.ts";
import { createCertificateAuthority } from "../support/certificates.ts";
import { reservePorts } from "../support/reserve-ports.ts";
import { waitUntil } from "../support/wait-until.ts";

const dns = vi.hoisted(() => ({ addresses: ["127.0.0.1"] }));
vi.mock("node:dns/promises", () => ({ lookup: async () => dns.addresses.map((address) => ({ address })) }));

// Only Linux routes all of 127.0.0.0/8 to loopback.
test.runIf(process.platform === "linux")(
  "a client follows a name to a new address, and applies TLS and token rules to the name",
  async () => {
    const authority = createCertificateAuthority("dns");
    const { ca } = authority;
    const tls = { ca, serverName: "routers.test", ...authority.issueCertificate("DNS:routers.test") };
    const cluster = await startCluster({
      entities: [counter],
      routerCount: 0,
      security: { tls },
      clientOptions: { tls },
    });
    const [port] = await reservePorts(1);
    const oldRouter = await cluster.addRouter({ listen: `127.0.0.1:${port}` });
    await cluster.addRouter({ listen: `127.0.0.2:${port}` });
    const routers = [`routers.test:${port}`];
    const entity = (await cluster.connect({ routers, tls: { ca } })).entity(counter, "a");
    expect(await entity.add()).toBe(1);
    dns.addresses = ["127.0.0.2"];
    await oldRouter.stop();
    expect(await entity.add()).toBe(2);

    await waitUntil(() =>
      cluster
        .connect({ routers: [`other.test:${port}`], tls: { ca }, connectTimeoutMs: 200 })
        .catch((error: Error) => error)
        .then((result) => /other\.test.*altnames/.test((result as Error).message)),
    );
    await expect(cluster.connect({ routers, tls: false, token: "t".repeat(32) })).rejects.toThrow(
      `the token would be sent to routers.test:${port} in plaintext`,
    );
  },
);
