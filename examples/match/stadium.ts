/** The entities that `npm start` hosts. */
import { defineEntity } from "shardling";

export { match } from "./entities.ts";

/** A sharded counter of a match's cheers. The whole id is the shard key, so the stands are spread over all shards. */
export const stand = defineEntity({
  name: "stand",
  id: ["match", "stand"],
  initial: () => ({ cheers: 0 }),
  commands: { cheer: (ctx) => ++ctx.state.cheers },
  queries: { cheers: (ctx) => ctx.state.cheers },
});
