import { defineOverflowTests } from "../../../shard-node/dedup/overflow-suite.ts";
import { natsStore, postgresStore } from "../../../support/stores.ts";

defineOverflowTests([natsStore, postgresStore]);
