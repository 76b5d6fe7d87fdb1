/** Runs several nodes in 1 process. Usage: many-nodes.ts STORE_URL NODE_COUNT */
import { startNode } from "shardling/shard-node";
import * as entities from "../harness/workload-entities.ts";

const [store, nodeCount] = process.argv.slice(2);
const log = { debug() {}, info() {}, warn: console.error, error: console.error };
let address = "";
for (let count = 0; count < Number(nodeCount); count++)
  ({ address } = await startNode({ store, entities, log }));
console.log(`the last node is listening on ${address}`);
