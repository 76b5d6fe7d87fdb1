import { expect, test } from "vitest";
import { createGroupSource } from "../../../cli/workers/group-monitoring.ts";
import { Supervisor, type WorkerExit } from "../../../cli/workers/supervisor.ts";
import { silentLog } from "../../../core/runtime.ts";
import { FixedLatencyTiming } from "../../harness/simulated/discrete-event-timing.ts";

const HANG_TIMEOUT_MS = 30_000;

/** A worker starts at once unless `startError` is set. It exits when asked to, unless it is hung. */
function createSupervisor() {
  const timing = new FixedLatencyTiming(1);
  // The maximum of each jittered delay.
  const runtime = { ...timing.runtime, random: () => 1 };
  const faults = { startError: undefined as string | undefined };
  const createWorker = (workerNumber: number) => {
    const { promise: exited, resolve: exit } = Promise.withResolvers<WorkerExit>();
    const sendResponse = <Result>(result: Result) =>
      worker.isHung ? new Promise<never>(() => {}) : Promise.resolve(result);
    const { startError } = faults;
    if (startError) exit({ status: 1, startError });
    const worker = {
      workerNumber,
      spawnedAt: runtime.now(),
      isHung: false,
      pid: 1,
      started: startError ? new Promise<never>(() => {}) : Promise.resolve({ name: "", address: "" }),
      exited,
      ping: () => sendResponse(undefined),
      isReady: () => sendResponse(true),
      collectMetrics: () =>
        sendResponse([{ name: "calls", help: "", type: "counter", values: [{ value: 7 }] }]),
      requestStop() {
        if (!worker.isHung) exit({ status: 0 });
      },
      kill: () => exit({ status: "SIGKILL" }),
    };
    workers.push(worker);
    return worker;
  };
  const workers: any[] = [];
  const options = {
    workerCount: 2,
    hangTimeoutMs: HANG_TIMEOUT_MS,
    stopTimeoutMs: 35_000,
    spawnWorker: createWorker,
  };
  return { timing, runtime, faults, workers, supervisor: new Supervisor(runtime, silentLog, options) };
}

test("the restart delay doubles up to 30 s, and starts over after a stable run", async () => {
  const { timing, runtime, faults, workers, supervisor } = createSupervisor();
  await supervisor.start();
  faults.startError = "cannot open store";
  workers[1].kill();
  await timing.advance(120_000);
  const restarts = workers.slice(2);
  expect(restarts.map(({ spawnedAt }, index) => spawnedAt - workers[index + 1].spawnedAt)).toEqual([
    200, 400, 800, 1600, 3200, 6400, 12_800, 25_600, 30_000, 30_000,
  ]);
  expect(new Set(restarts.map(({ workerNumber }) => workerNumber))).toEqual(new Set([2]));

  faults.startError = undefined;
  await timing.advance(120_000);
  const killedAt = runtime.now();
  workers.at(-1).kill();
  await timing.advance(1000);
  expect(workers.at(-1).spawnedAt - killedAt).toBe(200);
});

test("a worker that fails its first start fails the command, and is not restarted", async () => {
  const { timing, faults, workers, supervisor } = createSupervisor();
  faults.startError = "there is no module";
  await expect(supervisor.start()).rejects.toThrow("there is no module");
  await timing.advance(60_000);
  expect(workers).toHaveLength(2);
});

test("stop cancels a pending restart, and kills a worker that does not drain", async () => {
  const { timing, workers, supervisor } = createSupervisor();
  await supervisor.start();
  workers[0].isHung = true;
  workers[1].kill();
  await timing.advance(10);
  expect(await timing.runUntil(supervisor.stop())).toBe(false);
  expect(await workers[0].exited).toEqual({ status: "SIGKILL" });
  expect(workers).toHaveLength(2);
});

test("a hung worker shows in readiness and metrics, and is then replaced", async () => {
  const { timing, runtime, workers, supervisor } = createSupervisor();
  const [nodeSource, routerSource] = (["node", "router"] as const).map((role) =>
    createGroupSource(runtime, supervisor, role),
  );
  const checkReadiness = () => timing.runUntil(Promise.all([nodeSource.isReady(), routerSource.isReady()]));
  const readSamples = async () =>
    (await timing.runUntil(nodeSource.collectMetrics())).map(({ name, values }) => [
      name,
      ...values.map(({ labels, value }) => `${labels!.worker}: ${value}`),
    ]);
  await supervisor.start();
  workers[0].isHung = true;
  expect(await checkReadiness()).toEqual([false, true]);
  expect(await readSamples()).toEqual([
    ["shardling_worker_up", "1: 0", "2: 1"],
    ["shardling_worker_restarts_total", "1: 0", "2: 0"],
    ["calls", "2: 7"],
  ]);

  await timing.advance(2 * HANG_TIMEOUT_MS);
  expect(workers.map(({ workerNumber }) => workerNumber)).toEqual([1, 2, 1]);
  expect(workers[2].spawnedAt - workers[0].spawnedAt).toBeGreaterThan(HANG_TIMEOUT_MS);
  expect(await checkReadiness()).toEqual([true, true]);
  expect(await readSamples()).toContainEqual(["shardling_worker_restarts_total", "1: 1", "2: 0"]);
  expect(await timing.runUntil(supervisor.stop())).toBe(true);
  expect(await checkReadiness()).toEqual([false, false]);
});
