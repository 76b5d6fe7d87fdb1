/** Determines whether a cluster is running, for a process that is not a member. */
import { ShardlingError } from "../../core/errors.ts";
import { sleep } from "../../core/runtime.ts";
import { quote } from "../../core/text.ts";
import { assertNotUnknown } from "../../store/write-result.ts";
import type { Stores } from "../store-pairing.ts";
import { FailureDetector } from "./failure-detector.ts";
import { getMemberKey, listMembers, type Member } from "./member-records.ts";

const POLL_INTERVAL_MS = 100;

type MemberFilter = (member: Member) => boolean;

/** Polls until 1 member renews its lease or all have expired, because a crashed process leaves its record behind. */
export async function observeMembers(
  { runtime, store }: Stores,
  filter: MemberFilter = () => true,
): Promise<{ liveMember?: Member; expiredMembers: Member[] }> {
  const failureDetector = new FailureDetector();
  const listMatchingMembers = async () => (await listMembers(store)).filter(filter);
  const initialMembers = await listMatchingMembers();
  const initialRevisions = new Map(
    initialMembers.map(({ incarnation, revision }) => [incarnation, revision]),
  );
  for (let members = initialMembers; ; members = await listMatchingMembers()) {
    const expiredMembers = failureDetector.observe(members, runtime.now());
    const liveMember = members.find(
      ({ incarnation, revision }) => initialRevisions.get(incarnation) !== revision,
    );
    if (liveMember || expiredMembers.length === members.length) return { liveMember, expiredMembers };
    await sleep(runtime, POLL_INTERVAL_MS);
  }
}

/** Returns a live member, or else evicts the expired ones, so that a suspended process discards its memory on resuming. */
async function evictExpiredMembers(stores: Stores, filter?: MemberFilter): Promise<Member | undefined> {
  const { liveMember, expiredMembers } = await observeMembers(stores, filter);
  if (liveMember) return liveMember;
  const results = await Promise.all(
    expiredMembers.map(({ incarnation, revision }) =>
      stores.store.remove(getMemberKey(incarnation), revision),
    ),
  );
  for (const result of results) assertNotUnknown(result);
  return results.some(({ outcome }) => outcome === "conflict")
    ? evictExpiredMembers(stores, filter)
    : undefined;
}

/** Throws if a process of release 0.1 is running. */
export async function evictFormat1Members(stores: Stores): Promise<void> {
  if (!(await evictExpiredMembers(stores, ({ isFormat1 }) => isFormat1 === true))) return;
  throw new ShardlingError(
    "invalid_input",
    "Shardling 0.1 is running on this store, and 0.1 and 0.2 cannot run together; " +
      "stop every 0.1 node and router, then start this process again to migrate the store",
  );
}

/** Throws if any member is running, and otherwise evicts every member. */
export async function assertClusterStopped(stores: Stores): Promise<void> {
  const member = await evictExpiredMembers(stores);
  if (!member) return;
  const label =
    member.role === "joining" ? `incarnation ${member.incarnation}` : `${member.role} ${quote(member.name)}`;
  throw new ShardlingError(
    "unavailable",
    `the cluster is running (${label} is renewing its lease); stop its nodes and routers first`,
  );
}
