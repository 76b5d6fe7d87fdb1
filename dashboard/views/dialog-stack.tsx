import { useMemo, useState } from "preact/hooks";
import type { EntityInput } from "../../admin/parse-input.ts";
import { getWorkflowName } from "../../core/workflow-type.ts";
import type { Action } from "../data/actions.ts";
import type { Change } from "../data/changes.ts";
import type { RunReference } from "../data/workflows.ts";
import { ActionDialog } from "./action-dialog.tsx";
import { ChangeDialog } from "./change-dialog.tsx";
import { EntityDialog } from "./entity/entity-dialog.tsx";
import type { DialogOpeners, PanelProps } from "./panel-props.ts";
import { RunDialog } from "./workflows/run-dialog.tsx";

type OpenDialog =
  | { kind: "entity"; entity: EntityInput }
  | { kind: "run"; run: RunReference; onClosed?: (() => void) | undefined }
  | { kind: "change"; change: Change }
  | { kind: "action"; action: Action; onSettled: () => void };

/** `dialogs` has the open dialogs, from the bottom. */
export function useDialogStack() {
  const [dialogs, setDialogs] = useState<OpenDialog[]>([]);
  const openers = useMemo((): DialogOpeners => {
    const openDialog = (dialog: OpenDialog) => setDialogs((others) => [...others, dialog]);
    return {
      openEntityDialog(entity) {
        const workflow = getWorkflowName(entity.type);
        if (workflow === undefined) openDialog({ kind: "entity", entity });
        else openDialog({ kind: "run", run: { workflow, id: entity.id as string } });
      },
      openRunDialog: (run, onClosed) => openDialog({ kind: "run", run, onClosed }),
      openChangeDialog: (change) => openDialog({ kind: "change", change }),
      openActionDialog: (action, onSettled) => openDialog({ kind: "action", action, onSettled }),
    };
  }, []);
  const closeDialog = (dialog: OpenDialog) => {
    setDialogs((all) => all.filter((other) => other !== dialog));
    if (dialog.kind === "run") dialog.onClosed?.();
  };
  return { dialogs, openers, closeDialog, closeAllDialogs: () => setDialogs([]) };
}

type Props = Pick<ReturnType<typeof useDialogStack>, "dialogs" | "closeDialog"> & { panelProps: PanelProps };

export function DialogStack({ dialogs, closeDialog, panelProps }: Props) {
  const renderDialog = (dialog: OpenDialog) => {
    const onClose = () => closeDialog(dialog);
    switch (dialog.kind) {
      case "entity":
        return <EntityDialog key={dialog} {...panelProps} entity={dialog.entity} onClose={onClose} />;
      case "run":
        return <RunDialog key={dialog} {...panelProps} run={dialog.run} onClose={onClose} />;
      case "change":
        return <ChangeDialog key={dialog} change={dialog.change} onClose={onClose} />;
      case "action":
        return (
          <ActionDialog key={dialog} action={dialog.action} onSettled={dialog.onSettled} onClose={onClose} />
        );
    }
  };
  return <>{dialogs.map(renderDialog)}</>;
}
