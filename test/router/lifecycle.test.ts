import { mkdtempDisposable } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { connect } from "../../client/index.ts";
import { silentLog } from "../../core/runtime.ts";
import { startRouter } from "../../router/index.ts";
import { captureRejection } from "../support/outcomes.ts";

const createStoreDirectory = () => mkdtempDisposable(join(tmpdir(), "shardling-router-"));

test("`await using` stops a router, which frees its ports", async () => {
  await using directory = await createStoreDirectory();
  const options = { store: `file:${directory.path}`, log: silentLog };
  let addresses;
  {
    await using router = await startRouter({ ...options, listen: "127.0.0.1:0", http: "127.0.0.1:0" });
    await using _client = await connect({ routers: [router.address] });
    addresses = { listen: router.address, http: router.httpAddress };
  }
  await using restartedRouter = await startRouter({ ...options, ...addresses });
  expect(restartedRouter).toMatchObject({ address: addresses.listen, httpAddress: addresses.http });
});

test("a router that cannot bind its gRPC port closes its HTTP listener", async () => {
  await using directory = await createStoreDirectory();
  const options = { store: `file:${directory.path}`, log: silentLog, listen: "127.0.0.1:0" };
  await using otherRouter = await startRouter(options);
  const stoppedRouter = await startRouter(options);
  await stoppedRouter.stop();
  const http = stoppedRouter.address;

  const error = await captureRejection(startRouter({ ...options, listen: otherRouter.address, http }));
  expect(error.message).toContain(`cannot listen on ${otherRouter.address}`);
  await using router = await startRouter({ ...options, http });
  expect(router.httpAddress).toBe(http);
});
