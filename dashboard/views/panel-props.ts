import type { EntityInput } from "../../admin/parse-input.ts";
import type { Action } from "../data/actions.ts";
import type { Change } from "../data/changes.ts";
import type { Snapshot } from "../data/snapshot.ts";
import type { RunReference } from "../data/workflows.ts";

/** A dialog opens above those that are open. A change or action is applied only when the user confirms it. */
export interface DialogOpeners {
  openEntityDialog: (entity: EntityInput) => void;
  openRunDialog: (run: RunReference, onClosed?: () => void) => void;
  openChangeDialog: (change: Change) => void;
  openActionDialog: (action: Action, onSettled: () => void) => void;
}

export interface PanelProps extends DialogOpeners {
  snapshot: Snapshot;
}
