/** The configuration that the stream of records must have. */
import { isDeepStrictEqual } from "node:util";
import { throwInvalidInput } from "../../core/errors.ts";
import type { StreamConfig } from "./jetstream-protocol.ts";
import type { Subjects } from "./subjects.ts";

/** Any other value lets the server drop, change or reject records. */
function getRequiredConfig(subjects: Subjects): Record<string, unknown> {
  return {
    subjects: [subjects.streamFilter],
    storage: "file",
    retention: "limits",
    // Crash recovery restores a message that a limit has dropped, unless a later message of its subject still exists.
    // That would restore removed keys, so each write uses a rollup instead.
    max_msgs_per_subject: -1,
    allow_rollup_hdrs: true,
    max_msgs: -1,
    max_bytes: -1,
    max_age: 0,
    max_msg_size: -1,
  };
}

const FORBIDDEN_OPTIONS = ["no_ack", "sealed", "deny_purge", "mirror", "sources", "subject_transform"];

export function createStreamConfig(subjects: Subjects, replicaCount: number): StreamConfig {
  return {
    name: subjects.streamName,
    ...getRequiredConfig(subjects),
    num_replicas: replicaCount,
    allow_direct: true,
    allow_atomic: true,
    republish: { ...subjects.republishMapping, headers_only: true },
  };
}

/** Without `replicaCount`, any number of replicas is valid. */
export function findConfigViolations(
  actual: StreamConfig,
  subjects: Subjects,
  replicaCount?: number,
): string[] {
  const expected = { ...getRequiredConfig(subjects), num_replicas: replicaCount ?? actual.num_replicas };
  return [
    ...Object.entries(expected)
      .filter(([name, value]) => !isDeepStrictEqual(actual[name], value))
      .map(
        ([name, value]) => `${name} is ${JSON.stringify(actual[name])} but must be ${JSON.stringify(value)}`,
      ),
    ...FORBIDDEN_OPTIONS.filter((name) => actual[name]).map((name) => `${name} must be off`),
    ...(actual.persist_mode === "async" ? ['persist_mode must not be "async"'] : []),
  ];
}

export function checkStreamConfig(actual: StreamConfig, subjects: Subjects, replicaCount?: number): void {
  const violations = findConfigViolations(actual, subjects, replicaCount);
  if (violations.length === 0) return;
  throwInvalidInput(
    `in stream ${subjects.streamName}, ${violations.join(", and ")}; edit the stream or use another cluster name`,
  );
}
