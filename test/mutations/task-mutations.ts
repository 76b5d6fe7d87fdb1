import { createMutation } from "./create-mutation.ts";

const CHANNEL = "shard-node/tasks/task-channel.ts";

export const taskMutations = [
  createMutation(
    "a task runs only after its commit",
    "a node crashes before the write that enqueues a task commits",
    [
      "shard-node/outbox/outbox-relay.ts",
      "this.committer.record.committedOutbox",
      "this.committer.record.pendingWork!.outbox.toArray()",
    ],
    [CHANNEL, "const POLL_INTERVAL_MS = 1000;", "const POLL_INTERVAL_MS = 100;"],
    [CHANNEL, "this.queue.addSource(this);", "this.queue.addSource(this); this.schedulePoll();"],
  ),
  createMutation("a handoff stores a lease for each running attempt", "a shard moves while a task runs", [
    "shard-node/pending-work/extension.ts",
    "this.services.taskRunner.commitLeases(committer);",
    ";",
  ]),
  createMutation("a stopping node waits for its running attempts", "a node drains while a task runs", [
    "shard-node/node/drain-node.ts",
    "if (!runningWork?.count) return;",
    "if (runningWork) return;",
  ]),
  createMutation(
    "an attempt's lease ends with its holder's membership",
    "a node crashes while it runs the task of an entity that has moved",
    ["shard-node/tasks/running-work.ts", "node.incarnation === incarnation", "true"],
  ),
  createMutation(
    "a task starts only under a valid lease",
    "a task gets a slot on a node that has been evicted",
    [CHANNEL, "!services.outputGate.isOpen ||", ""],
  ),
  createMutation(
    "a task whose outcome is being committed does not start again",
    "a task is due while the write that removes it is in flight",
    [CHANNEL, "committer.record.pendingWork!.outbox.get(next.sequence) as StoredTask | undefined", "next"],
  ),
];
