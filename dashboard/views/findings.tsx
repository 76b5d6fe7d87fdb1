import { useState } from "preact/hooks";
import { formatCount, formatNumber, formatRatio } from "../../core/format.ts";
import { getWorkflowName } from "../../core/workflow-type.ts";
import { createIsolateChange, createRebalanceChange } from "../data/changes.ts";
import { type Finding, getFindingEntity, getFindingSubject } from "../data/subjects.ts";
import { createWorkflowsUrl } from "./navigation.tsx";
import type { PanelProps } from "./panel-props.ts";
import { FindingBadge, NodeName, TextWithCode } from "./text.tsx";

const COLLAPSED_FINDING_COUNT = 3;

function FindingCard({ finding, number, ...props }: PanelProps & { finding: Finding; number: number }) {
  const { snapshot, openEntityDialog, openChangeDialog } = props;
  const { kind, cause, remedy } = finding;
  const entity = getFindingEntity(finding);
  const workflow = "type" in finding && finding.type ? getWorkflowName(finding.type) : undefined;
  const node =
    "node" in finding && kind !== "overloaded-node" && kind !== "node-down" && kind !== "node-unreachable"
      ? finding.node
      : null;
  // Avoids a repeated word in the heading, as in "Overloaded node node n1".
  const subject = getFindingSubject(finding);
  const redundantPrefix = kind
    .split("-")
    .map((word) => `${word} `)
    .find((prefix) => subject.startsWith(prefix));
  return (
    <li class="finding">
      <h3>
        <FindingBadge number={number} />
        <span class="kind">{kind.replaceAll("-", " ")}</span>
        <span class="subject">
          {!entity && redundantPrefix ? subject.slice(redundantPrefix.length) : subject}
        </span>
        {node && <NodeName colorIndexes={snapshot.colorIndexes} node={node} />}
      </h3>
      <dl>
        <dt>Cause</dt>
        <dd>{cause}.</dd>
        <dt>Remedy</dt>
        <dd>
          <TextWithCode text={remedy} />
        </dd>
      </dl>
      <div class="buttons">
        {entity && remedy.includes("`shardling isolate") && (
          <button class="primary" onClick={() => openChangeDialog(createIsolateChange(entity))}>
            Isolate…
          </button>
        )}
        {remedy.includes("`shardling rebalance") && (
          <button class="primary" onClick={() => openChangeDialog(createRebalanceChange())}>
            Rebalance…
          </button>
        )}
        {kind === "dead-letters" && (
          <a class="button" href="#dead-letters">
            Dead letters
          </a>
        )}
        {workflow !== undefined && !entity && (
          <a
            class="button"
            href={createWorkflowsUrl(workflow, kind === "paused-workflows" ? "paused" : undefined)}
          >
            Runs
          </a>
        )}
        {entity && <button onClick={() => openEntityDialog(entity)}>Look up</button>}
      </div>
    </li>
  );
}

export function Findings(props: PanelProps) {
  const { status, hotspots } = props.snapshot;
  const { findings, state } = status.health;
  const { callsPerSecond = 0, imbalance = 1 } = hotspots ?? {};
  const [isExpanded, setIsExpanded] = useState(false);
  return (
    <section class="findings" aria-label="Findings">
      {state === "healthy" && (
        <div class="healthy">
          <h2>✓ {callsPerSecond > 0 ? "No hot spots" : "Idle"}</h2>
          <p>
            {callsPerSecond > 0
              ? `${formatNumber(callsPerSecond)} calls per second on ${formatCount(status.nodes.length, "node")}; the busiest has ${formatRatio(imbalance)} its fair share of the cost.`
              : "No call has finished in the last 5 seconds."}
          </p>
        </div>
      )}
      <ol>
        {findings.slice(0, isExpanded ? undefined : COLLAPSED_FINDING_COUNT).map((finding, index) => (
          <FindingCard
            key={[finding.kind, getFindingSubject(finding), "method" in finding && finding.method].join()}
            {...props}
            finding={finding}
            number={index + 1}
          />
        ))}
      </ol>
      {findings.length > COLLAPSED_FINDING_COUNT && (
        <button aria-expanded={isExpanded} onClick={() => setIsExpanded(!isExpanded)}>
          {isExpanded ? "Show fewer" : `Show all ${findings.length} findings`}
        </button>
      )}
      {status.paused && (
        <p class="muted">
          Automatic rebalancing is paused until <code>shardling rebalance --resume</code>.
        </p>
      )}
    </section>
  );
}
