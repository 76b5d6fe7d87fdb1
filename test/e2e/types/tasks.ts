// Compiled, never run: see types.test.ts.
import { expectTypeOf } from "vitest";
import { z } from "zod";
import { defineEntity, defineTask, type TaskFailure } from "../../../entity/index.ts";

const charge = defineTask({
  name: "charge",
  input: z.object({ cents: z.string().transform(Number) }),
  async run(ctx, { cents }) {
    expectTypeOf(cents).toEqualTypeOf<number>();
    return { receipt: ctx.idempotencyKey };
  },
});
const ping = defineTask({ name: "ping", run() {} });

export const order = defineEntity({
  name: "order",
  initial: () => ({ receipt: "" }),
  commands: {
    pay(ctx, cents: string) {
      ctx.enqueueTask(ping);
      ctx.enqueueTask(charge, { cents }, { replyTo: "markPaid", onError: "markDeclined" });
      // @ts-expect-error the argument is required
      ctx.enqueueTask(charge);
      // @ts-expect-error the schema takes a string
      ctx.enqueueTask(charge, { cents: 1 });
      // @ts-expect-error there is no such command
      ctx.enqueueTask(charge, { cents }, { replyTo: "markPayed" });
      // @ts-expect-error the command does not take the result
      ctx.enqueueTask(charge, { cents }, { replyTo: "markDeclined" });
      // @ts-expect-error the command does not take the failure
      ctx.enqueueTask(charge, { cents }, { onError: "markPaid" });
    },
  },
  internalCommands: {
    markPaid: { input: z.object({ receipt: z.string() }), run: (ctx, result) => void (ctx.state = result) },
    markDeclined: { input: z.custom<TaskFailure<{ cents: string }>>(), run() {} },
  },
});
