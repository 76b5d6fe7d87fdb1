import { setTimeout as sleep } from "node:timers/promises";
import { defineEntity, defineTask, defineWorkflow } from "shardling";

const blockEventLoop = () => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
const blockAfterAwait = () => sleep(1).then(blockEventLoop);

export const thumbnail = defineTask({ name: "thumbnail", run: blockAfterAwait });

export const image = defineEntity({
  name: "image",
  initial: () => ({}),
  commands: {
    async resize(ctx) {
      await blockAfterAwait();
      ctx.enqueueTask(thumbnail, undefined);
    },
  },
});

export const publish = defineWorkflow({
  name: "publish",
  async run(ctx) {
    await ctx.runStep("upload", blockAfterAwait);
    blockEventLoop();
  },
});
