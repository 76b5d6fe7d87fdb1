// An SDK client that requests many large replies at once. Its argument is `BulkClientOptions` as JSON.
import { writeSync } from "node:fs";

const options = JSON.parse(process.argv[2]);
const { router, direct, callCount, replyBytes, entityCount, isEstimateStale, shouldPause } = options;
const { connect } = await import(options.sdkPath ?? "shardling/client");
const client = await connect({ routers: [router], direct, timeoutMs: 300_000, connectTimeoutMs: 30_000 });
const read = (index, sizeBytes) => client.entity("blob", `bulk-${index % entityCount}`).read(sizeBytes);
if (isEstimateStale) await Promise.all(Array.from({ length: 64 }, (_, index) => read(index, 0)));

let replyCount = 0;
await Promise.all(
  Array.from({ length: callCount }, async (_, index) => {
    const { length } = (await read(index, replyBytes)).padding;
    if (length !== replyBytes) throw new Error(`reply ${index} has ${length} bytes; expected ${replyBytes}`);
    if (++replyCount !== 1) return;
    writeSync(1, "received the first reply\n");
    if (shouldPause) process.kill(process.pid, "SIGSTOP");
  }),
);
await client.close();
