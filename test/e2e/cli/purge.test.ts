import { expect, test } from "vitest";
import { createUserEntities, EMAIL, USER_ID } from "../../fixtures/user.ts";
import { startCluster } from "../../harness/in-process-cluster.ts";
import { runCli } from "../../support/cli.ts";

test("inspect says what remains of a deleted entity, and purge erases it", async () => {
  const { user, mailer } = createUserEntities();
  const cluster = await startCluster({ entities: [user, mailer] });
  const runCommand = (name: string) =>
    runCli([name, "user", USER_ID, "--router", cluster.routers[0].address]);
  await cluster.client.entity(user, USER_ID).register(EMAIL, { idempotencyKey: EMAIL });
  await cluster.client.entity(user, USER_ID).remove();
  expect((await runCommand("inspect")).stdout).toMatch(
    /still holds its id, and until \S+ its idempotency keys and replies/,
  );
  expect(await runCommand("purge")).toMatchObject({ code: 0, stdout: `Purged user "${USER_ID}".\n` });
  expect((await runCommand("inspect")).stdout).toContain("It was purged");
});
