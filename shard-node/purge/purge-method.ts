import type { Method } from "../../entity/definition.ts";
import { PURGE_ENTITY } from "../../rpc/system-methods.ts";
import { HandlerContext } from "../handlers/context.ts";

/** The system method behind `shardling purge`. */
export const purgeMethod: Method = {
  name: PURGE_ENTITY,
  kind: "command",
  schema: undefined,
  run: (ctx: HandlerContext) => HandlerContext.getExecution(ctx).deleteEntity({ purge: true }),
};
