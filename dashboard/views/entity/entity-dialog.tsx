/** Shows an entity's location, state, collections, pending work and cost. */
import type { EntityInput } from "../../../admin/parse-input.ts";
import { formatId, formatNumber } from "../../../core/format.ts";
import { callAdmin, type Inspection } from "../../data/admin-client.ts";
import { createIsolateChange } from "../../data/changes.ts";
import { formatSentence } from "../../data/display-text.ts";
import { formatEntityName } from "../../data/subjects.ts";
import { useRequest } from "../../data/use-request.ts";
import { Dialog } from "../dialog.tsx";
import type { PanelProps } from "../panel-props.ts";
import { FieldList, JsonBlock } from "../text.tsx";
import { Collections } from "./collections.tsx";
import { MethodCosts } from "./method-costs.tsx";
import { PendingWork } from "./pending-work.tsx";

function formatRecordSummary({ durable, stateVersion, recordBytes }: Inspection): string {
  if (!durable) return "only in the node's memory, because the type is not durable";
  return stateVersion === null ? "none" : `${formatNumber(recordBytes)} bytes, state version ${stateVersion}`;
}

function Location({ inspection }: { inspection: Inspection }) {
  const { node, address, movingTo, shard, pin, shardKey } = inspection;
  const fields = {
    Node: `${node ? `${node}, at ${address}` : "none"}${movingTo ? `; moving to ${movingTo}` : ""}`,
    Shard: `${shard}${pin ? `, pinned to ${pin}` : ""}`,
    "Shard key": formatId(shardKey),
    Record: formatRecordSummary(inspection),
  };
  return <FieldList fields={fields} />;
}

function MissingState({ inspection: { id, durable, purge } }: { inspection: Inspection }) {
  const idValues = typeof id === "string" ? [id] : Object.values(id).map(String);
  let text = "No state is stored: the entity was deleted, or has never run a command.";
  if (purge) text = `No state is stored: the entity ${purge === "purged" ? "was" : "is being"} purged.`;
  else if (!durable) text = "Its node has no state for it. A cache's value is not shown here.";
  return (
    <p class="muted">
      {text}
      {idValues.some((value) => value !== value.trim()) && (
        <strong class="error"> The id starts or ends with whitespace, which is part of it.</strong>
      )}
    </p>
  );
}

export function EntityDialog({
  entity,
  onClose,
  ...props
}: PanelProps & { entity: EntityInput; onClose: () => void }) {
  const {
    result: inspection,
    error,
    isLoading,
    reload,
  } = useRequest(() => callAdmin("inspect", entity), [entity]);
  const buttons = (
    <>
      <button onClick={reload}>Refresh</button>
      <button onClick={() => props.openChangeDialog(createIsolateChange(entity))}>Isolate…</button>
    </>
  );
  return (
    <Dialog
      title={formatEntityName(entity)}
      isWide
      status={isLoading && !inspection ? "Loading…" : undefined}
      error={error && formatSentence(error.message)}
      buttons={buttons}
      onClose={onClose}
    >
      {inspection && (
        <>
          <Location inspection={inspection} />
          <h3>State</h3>
          {inspection.exists ? (
            <JsonBlock value={inspection.state} />
          ) : (
            <MissingState inspection={inspection} />
          )}
          <Collections inspection={inspection} />
          <PendingWork {...props} inspection={inspection} onSettled={reload} />
          {/* It is last, because its height changes with the load. */}
          <MethodCosts snapshot={props.snapshot} entity={inspection} />
        </>
      )}
    </Dialog>
  );
}
