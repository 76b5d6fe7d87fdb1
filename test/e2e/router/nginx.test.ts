import { createInterface } from "node:readline";
import { expect, test } from "vitest";
import { counter } from "../../fixtures/counter.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { openHttpRequest, sendHttpRequest } from "../../support/http-requests.ts";
import { hasNginx, startNginx } from "../../support/nginx.ts";

test.runIf(hasNginx())(
  "a live query, HEAD on it and a browser's POST work through nginx with only proxy_pass",
  async () => {
    const cluster = await startCluster({ entities: [counter] });
    const router = await cluster.addRouter({ http: "127.0.0.1:0" });
    await using nginx = await startNginx(router.httpAddress!);
    const entityPath = `/v1/entities/counter/${encodeURIComponent("a/ü")}`;
    const browserHeaders = { origin: `http://${nginx.address}`, "sec-fetch-site": "same-origin" };
    const openWatch = (method: string) =>
      openHttpRequest(nginx.address, `${entityPath}/count/watch`, { method });

    const response = await openWatch("GET");
    const events: string[] = [];
    for await (const line of createInterface(response)) {
      if (!line.startsWith("data:")) continue;
      if (events.push(line) === 3) break;
      const { status } = await sendHttpRequest(nginx.address, `${entityPath}/add`, {
        body: "5",
        headers: browserHeaders,
      });
      expect(status).toBe(200);
    }
    response.destroy();
    expect(events).toEqual(["data: 0", "data: 5", "data: 10"]);
    expect(await cluster.client.entity(counter, "a/ü").count()).toBe(10);

    expect(await openWatch("HEAD")).toMatchObject({
      statusCode: 200,
      headers: { "content-type": "text/event-stream", server: expect.stringContaining("nginx") },
    });
  },
);
