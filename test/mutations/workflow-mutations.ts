import { createMutation } from "./create-mutation.ts";

const DRIVER = "shard-node/workflows/run-driver.ts";

export const workflowMutations = [
  createMutation(
    "a workflow step starts only after the results that it follows have committed",
    "an owner crashes before a step's result is committed",
    [DRIVER, "step.requestedAtCount > this.journal.committedEntryCount ||", ""],
  ),
  createMutation(
    "a workflow run's new owner writes the record before it starts a step",
    "a step's result commits after the next owner has read the run",
    [DRIVER, "if (host.hasFencedRecord)", "if (true)"],
  ),
  createMutation(
    "a workflow step starts only under a valid lease",
    "an evicted owner learns that a step's result has committed",
    [DRIVER, "if (!outputGate.isOpen) return this.pollLeases();", ""],
  ),
  createMutation(
    "a running workflow's heartbeat is too near for its index entry to be postponed",
    "an owner crashes after a heartbeat of a long step",
    [
      "shard-node/workflows/wakeup-timer.ts",
      "HEARTBEAT_INTERVAL_MS = 30_000",
      "HEARTBEAT_INTERVAL_MS = 90_000",
    ],
  ),
  createMutation("a workflow's signal commits with a timer", "an owner crashes before it has read a signal", [
    "shard-node/workflows/run-commands.ts",
    "changePendingWork(execution, [scheduleResume(state, resumeAt)]);",
    ";",
  ]),
  createMutation(
    "a workflow run with an unread request keeps its heartbeat",
    "a signal arrives while a run reads a duplicate cancellation, and its owner crashes",
    [DRIVER, "let isRunning = journal.hasUnreadRequests;", "let isRunning = this.feed.hasRequests;"],
  ),
  createMutation(
    "a workflow run does not commit while a command is running",
    "a step ends while a slow command holds a copy of the run's state",
    [DRIVER, "if (this.isDelayed) return;", ""],
  ),
  createMutation(
    "a handoff stores a lease for each running workflow step",
    "a node drains during a step of 15 s",
    [DRIVER, "this.attempts.handOff()) journal.appendEntry(entry);", "this.attempts.handOff());"],
  ),
];
