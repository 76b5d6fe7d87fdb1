/** Names the subject of a finding or table row, so that the page can link them. */
import type { EntityInput } from "../../admin/parse-input.ts";
import { formatId } from "../../core/format.ts";
import { escapeUnprintable } from "../../core/text.ts";
import { getWorkflowName } from "../../core/workflow-type.ts";
import type { OperationResult } from "./admin-client.ts";

export type Finding = OperationResult<"hotspots">["findings"][number];

function formatTypeName(type: string): string {
  const workflow = getWorkflowName(type);
  return workflow === undefined ? type : `workflow ${workflow}`;
}

export const formatEntityName = ({ type, id }: EntityInput) =>
  escapeUnprintable(`${formatTypeName(type)} ${formatId(id)}`);

/** Uses the finding's fields rather than its `kind`, so that an unknown kind is still displayed. */
export function getFindingSubject(finding: Finding): string {
  const { type, id, method, shardKey, shard, router, node } = finding as Partial<
    EntityInput & Record<"method" | "shardKey" | "shard" | "router" | "node", string | null>
  >;
  if (type && id) return formatEntityName({ type, id });
  if (type && method) return `${method} on ${formatTypeName(type)}`;
  if (shardKey) return escapeUnprintable(`key ${formatId(shardKey)}`);
  if (shard) return `shard ${shard}`;
  if (router) return `router ${router}`;
  if (type) return formatTypeName(type);
  return node ? `node ${node}` : "the cluster";
}

export const getFindingEntity = (finding: Finding): EntityInput | undefined =>
  "id" in finding && finding.id !== undefined ? { type: finding.type, id: finding.id } : undefined;

/** Returns the 1-based number of the first finding about `subject`, or 0 if there is none. */
export const getFindingNumber = (findings: Finding[], subject: string) =>
  findings.findIndex((finding) => getFindingSubject(finding) === subject) + 1;
