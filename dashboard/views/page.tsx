import { useEffect, useState } from "preact/hooks";
import { isAuthError, tokenStorage } from "../data/admin-client.ts";
import { createRebalanceChange } from "../data/changes.ts";
import { findClusterStoreOutage } from "../data/cluster-state.ts";
import { type PollResult, useCluster } from "../data/use-cluster.ts";
import { Charts } from "./charts.tsx";
import { DeadLettersView } from "./dead-letters.tsx";
import { DialogStack, useDialogStack } from "./dialog-stack.tsx";
import { Findings } from "./findings.tsx";
import { History } from "./history.tsx";
import { EntityTable, RouterTable, ShardTable } from "./load-tables.tsx";
import { EntityLookup } from "./lookup.tsx";
import { Navigation, useCurrentView } from "./navigation.tsx";
import { DrainTable, NodeTable } from "./node-table.tsx";
import { DisconnectedBanner, NoNodesNotice, SignInForm, StoreOutageBanner } from "./notices.tsx";
import type { PanelProps } from "./panel-props.ts";
import { Ring } from "./ring.tsx";
import { WorkflowsView } from "./workflows/workflows-view.tsx";

/** With longer node names, 2 tables do not fit side by side. */
const MAX_SHORT_NAME_LENGTH = 10;

const HEALTH_CLASS_NAMES = { healthy: "success", degraded: "danger", down: "danger", unknown: "" };

function getStatusTag({ snapshot, error }: PollResult): [text: string, className: string] {
  if (error) return isAuthError(error) ? ["Signed out", ""] : ["Disconnected", "danger"];
  if (!snapshot) return ["Connecting", ""];
  const { headline, state } = snapshot.status.health;
  return [headline, HEALTH_CLASS_NAMES[state]];
}

function Overview(props: PanelProps) {
  const { nodes } = props.snapshot.status;
  if (nodes.length === 0) return <DrainTable {...props} />;
  const hasLongNames = nodes.some(({ name }) => name.length > MAX_SHORT_NAME_LENGTH);
  return (
    <>
      <div class="overview">
        <Findings {...props} />
        <Ring {...props} />
        <Charts {...props} />
      </div>
      <div class={hasLongNames ? "tables" : "tables side-by-side"}>
        <EntityTable {...props} />
        <ShardTable {...props} />
        <NodeTable {...props} />
        <div class="stack">
          <DrainTable {...props} />
          <RouterTable {...props} />
        </div>
        <History {...props} />
      </div>
    </>
  );
}

const VIEWS = { overview: Overview, workflows: WorkflowsView, "dead-letters": DeadLettersView };

export function Page() {
  const [sessionId, setSessionId] = useState(0);
  const { dialogs, openers, closeDialog, closeAllDialogs } = useDialogStack();
  const currentView = useCurrentView();
  const pollResult = useCluster(sessionId);
  const { snapshot, error } = pollResult;
  const [statusText, statusClassName] = getStatusTag(pollResult);
  useEffect(() => void (document.title = `${statusText} · Shardling`), [statusText]);

  const changeToken = (token?: string) => {
    if (token) tokenStorage.set(token);
    else tokenStorage.clear();
    closeAllDialogs();
    setSessionId(sessionId + 1);
  };
  const hasNodes = snapshot !== undefined && snapshot.status.nodes.length > 0;
  const storeOutage = snapshot && findClusterStoreOutage(snapshot.status);
  const View = VIEWS[currentView];
  return (
    <>
      <header>
        <h1>
          <img src="dashboard/icon.svg" alt="" /> Shardling
        </h1>
        <span role="status" class={`tag ${statusClassName}`}>
          {statusText}
        </span>
        {snapshot && <Navigation currentView={currentView} />}
        <div class="controls">
          {hasNodes && (
            <EntityLookup types={snapshot.status.types} openEntityDialog={openers.openEntityDialog} />
          )}
          {hasNodes && (
            <button onClick={() => openers.openChangeDialog(createRebalanceChange())}>Rebalance…</button>
          )}
        </div>
        {snapshot && tokenStorage.get() && (
          <button class="sign-out" onClick={() => changeToken()}>
            Sign out
          </button>
        )}
      </header>
      <main>
        {error && isAuthError(error) && <SignInForm error={error} onSignIn={changeToken} />}
        {error && !isAuthError(error) && <DisconnectedBanner error={error} lastPollAtMs={snapshot?.atMs} />}
        {snapshot && !hasNodes && !error && !storeOutage && <NoNodesNotice />}
        {storeOutage && !error && <StoreOutageBanner finding={storeOutage} />}
        {snapshot && (
          <div class={error || storeOutage ? "stale" : ""}>
            <View snapshot={snapshot} {...openers} />
          </div>
        )}
      </main>
      {snapshot && (
        <DialogStack dialogs={dialogs} closeDialog={closeDialog} panelProps={{ snapshot, ...openers }} />
      )}
    </>
  );
}
