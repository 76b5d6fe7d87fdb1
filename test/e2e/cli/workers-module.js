import { defineEntity } from "shardling";

export const counter = defineEntity({
  name: "counter",
  initial: () => ({ count: 0 }),
  commands: { add: (ctx) => ++ctx.state.count },
  queries: { getPid: () => process.pid },
});
