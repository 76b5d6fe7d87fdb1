import { expect, test } from "vitest";
import type { ServerSpec } from "../../../cli/server-spec.ts";
import { planWorkers } from "../../../cli/workers/worker-plan.ts";

const MIB = 2 ** 20;
const largeMachine = { coreCount: 4, memoryBytes: 65_536 * MIB, defaultHeapLimitBytes: 4096 * MIB };
const container = { coreCount: 16, memoryBytes: 1024 * MIB, defaultHeapLimitBytes: 512 * MIB };
const createNodeSpec = (options = {}): ServerSpec => ({ role: "node", modulePath: "entities.ts", options });
const listOptions = (spec: ServerSpec) =>
  planWorkers(spec, 2, largeMachine).specs.map(({ options }) => options);

test("the workers of a node get consecutive ports, their own names and a share of --max-memory-mb", () => {
  const options = { name: "n", listen: "[::]:7401", advertise: "host:8401", maxMemoryBytes: 100 * MIB };
  expect(listOptions(createNodeSpec(options))).toEqual([
    { name: "n-1", listen: "[::]:7401", advertise: "host:8401", maxMemoryBytes: 50 * MIB },
    { name: "n-2", listen: "[::]:7402", advertise: "host:8402", maxMemoryBytes: 50 * MIB },
  ]);
  expect(listOptions(createNodeSpec({ advertise: "fd00::2" }))[1]).toEqual({
    listen: "127.0.0.1:0",
    advertise: "fd00::2",
  });
  expect(() => listOptions(createNodeSpec({ listen: "host:65535" }))).toThrow("would need port 65536");
});

test("the workers of a router share its address, and each needs 32 MiB of --max-memory-mb", () => {
  const listen = "host:7400";
  expect(listOptions({ role: "router", options: { listen } })).toEqual([
    { name: "host:7400-1", listen },
    { name: "host:7400-2", listen },
  ]);
  const spec: ServerSpec = { role: "router", options: { listen, maxMemoryBytes: 70 * MIB } };
  expect(planWorkers(spec, "auto", largeMachine).specs).toHaveLength(2);
  expect(() => planWorkers(spec, 3, largeMachine)).toThrow(
    "--max-memory-mb (70) is divided among --workers (3)",
  );
});

test("the heaps of all workers fit in half of a container's memory, unless the user sets a heap limit", () => {
  const spec = createNodeSpec();
  expect(planWorkers(spec, "auto", largeMachine)).toMatchObject({ specs: { length: 4 }, nodeFlags: [] });
  expect(planWorkers(spec, "auto", container)).toMatchObject({
    specs: { length: 3 },
    nodeFlags: ["--max-heap-size=154"],
  });
  expect(planWorkers(spec, 2, { ...container, defaultHeapLimitBytes: undefined }).nodeFlags).toEqual([]);
  expect(() => planWorkers(spec, 4, container)).toThrow("--workers (4) must be at most 3");
});
