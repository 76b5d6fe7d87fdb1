import { mkdirSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../../client/index.ts";
import { startCliServer } from "../../support/cli.ts";
import { createTempDirectory, REPOSITORY_ROOT } from "../../support/subprocess.ts";
import { waitUntil } from "../../support/wait-until.ts";

const createEntryModule = (label: string) => `
  import { defineEntity } from "shardling";
  import { revision } from "./dependency.ts";
  export const counter = defineEntity({
    name: "counter",
    initial: () => ({ count: 0 }),
    commands: { add: (ctx) => ++ctx.state.count },
    queries: { getVersion: (): string => "${label} " + revision },
  });`;
const createDependency = (revision: number) => `export const revision: number = ${revision};`;

test.for(["module", "commonjs"])(
  "dev reloads a package of type %s, failing no call and keeping state",
  async (type) => {
    const directory = createTempDirectory({
      "package.json": JSON.stringify({ type }),
      "app.ts": createEntryModule("first"),
    });
    mkdirSync(join(directory, "node_modules"));
    symlinkSync(REPOSITORY_ROOT, join(directory, "node_modules/shardling"));
    const writeAtomically = (name: string, source: string) => {
      writeFileSync(join(directory, "temporary"), source);
      renameSync(join(directory, "temporary"), join(directory, name));
    };
    // The first change, which has a syntax error, is written while the file is being loaded.
    writeAtomically(
      "dependency.ts",
      `import { writeFileSync } from "node:fs";
    writeFileSync(${JSON.stringify(join(directory, "dependency.ts"))}, "export const revision = ;");
    ${createDependency(1)}`,
    );
    const flags = ["--store", `file:${directory}/store`, "--listen", "127.0.0.1:0"];
    const server = await startCliServer(["dev", join(directory, "app.ts"), ...flags]);
    const client = await connect({ routers: [server.address] });
    onTestFinished(() => client.close());
    const counter = client.entity<any>("counter", "a");
    let callCount = 0;
    // Not `waitUntil`, which would retry a failed call.
    async function callUntilVersion(expectedVersion: string): Promise<void> {
      for (; ; await sleep(10)) {
        expect(await counter.add()).toBe(++callCount);
        if ((await counter.getVersion()) === expectedVersion) return;
      }
    }

    await callUntilVersion("first 1");
    await waitUntil(() => server.log.some((line) => /^not reloaded: .*dependency\.ts/.test(line)));
    expect(await counter.getVersion()).toBe("first 1");
    writeAtomically("dependency.ts", createDependency(2));
    await callUntilVersion("first 2");
    if (type === "module") {
      writeAtomically("app.ts", createEntryModule("second"));
      await callUntilVersion("second 2");
    }
    expect(await counter.add()).toBe(callCount + 1);
    await client.close();
    expect(await server.stop()).toBe(0);
  },
);
