import { definePurgeTests } from "../../../shard-node/purge/purge-suite.ts";
import { natsStore, postgresStore } from "../../../support/stores.ts";

definePurgeTests([natsStore, postgresStore]);
