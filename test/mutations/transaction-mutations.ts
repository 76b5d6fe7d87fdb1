import { createMutation } from "./create-mutation.ts";

const COMMITTER = "shard-node/persistence/durable-committer.ts";
const ENTITY_LOCK = "shard-node/transactions/entity-lock.ts";
const LINKED_WRITE = "shard-node/persistence/linked-write.ts";

export const transactionMutations = [
  createMutation(
    "a query waits for a transaction's write in flight",
    "a query arrives after another participant has shown the commit",
    [ENTITY_LOCK, "if (!isCheck) mailbox.holdQueries();", ""],
  ),
  createMutation(
    "a query does not wait for a transaction's lock",
    "a transaction waits for a command that queries an entity which the transaction has locked",
    [ENTITY_LOCK, 'this.phase = "granted";', 'this.phase = "granted"; mailbox.holdQueries();'],
  ),
  createMutation(
    "a new owner fences off the commits of transactions before it reads",
    "a commit is delayed until a participant's new owner has read the record",
    ["shard-node/persistence/record-loader.ts", "transactionFence.fenceEarlierCommits()", "undefined"],
  ),
  createMutation(
    "a transaction's participant prepares its write only under a valid lease",
    "an evicted node starts a commit after a participant's new owner has read the record",
    [COMMITTER, "if (!outputGate.isOpen) return void outputGate.waitForValidLease().then(submit);", ""],
  ),
  createMutation(
    "an owner rewrites its record to abort a transaction",
    "a commit is delayed until an owner has stopped waiting for its coordinator",
    [LINKED_WRITE, "if (isUnchanged(stored)) {", "if (false) {"],
  ),
  createMutation(
    "the locks of a transaction's dead coordinator expire",
    "the coordinator dies while its transaction runs",
    ["shard-node/transactions/session-server.ts", "() => this.finishSession(id));", "() => {});"],
  ),
  createMutation(
    "a transaction's commit checks the records that it has only read",
    "a late write of an evicted owner changes a record that a transaction only reads",
    [
      "shard-node/transactions/round.ts",
      "const operations = prepared.flat();",
      'const operations = prepared.flat().map((item, index) => item.kind === "check" ? { ...item, key: `absent/${index}`, expected: 0 } : item);',
    ],
  ),
  createMutation(
    "a transaction refuses ctx.call",
    "a command in a transaction uses ctx.call to read an entity that is not locked",
    ["shard-node/handlers/context.ts", "if (transaction)", "if (false)"],
  ),
  createMutation(
    "a transaction's coordinator has the version of each participant's owner",
    "a participant's node has a newer version than the coordinator",
    ["shard-node/transactions/local-session.ts", "definition?.version !== version ||", "!definition ||"],
  ),
  createMutation(
    "an entity that a transaction declares twice is 1 participant",
    "a transaction declares 1 entity twice",
    ["shard-node/transactions/plan.ts", "if (index >= 0) return index;", ""],
  ),
  createMutation(
    "a round aborts if a partition has ended one of its transactions",
    "a partition reloads after its transaction has run, while another of the round still runs",
    [
      "shard-node/transactions/round.ts",
      "= batch.executedTransactions;",
      '= batch.executedTransactions.filter(({ phase }) => phase !== "ended");',
    ],
  ),
  createMutation(
    "a transaction's duplicate key is confirmed after the writes that it has seen",
    "a transaction takes a unique key that its predecessor in the previous round has released",
    ["shard-node/transactions/round.ts", "heldKeys.length > 0 &&", "false &&"],
  ),
  createMutation(
    "a transaction's duplicate key was not released in its own round",
    "a transaction takes a unique key that its predecessor in the same round has released",
    ["shard-node/transactions/batch.ts", "this.isReleasedInBatch(key)", "false"],
  ),
  createMutation(
    "a transaction reports a missing page only if it still has its lock",
    "a participant moves, and replaces a page that the transaction then reads",
    ["shard-node/transactions/batch.ts", 'result.error.code === "unreadable";', "false;"],
  ),
  createMutation(
    "a duplicate of a transaction waits for the original",
    "a transaction is re-sent while its first attempt is running",
    [
      "shard-node/transactions/partition.ts",
      "? 0 : call.sequence;",
      "? 0 : call.sequence + Number(call.resent);",
    ],
  ),
];
