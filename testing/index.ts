export { createTestCluster } from "./test-cluster.ts";
export type {
  BackgroundFailure,
  DeadLetter,
  SeededEntity,
  TestCluster,
  TestClusterOptions,
  TestNodeOptions,
} from "./types.ts";
