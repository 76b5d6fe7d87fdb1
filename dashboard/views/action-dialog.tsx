import { useId, useState } from "preact/hooks";
import { type Action, type ActionInput, formatActionTitle } from "../data/actions.ts";
import { toAdminError } from "../data/admin-client.ts";
import { formatFailure } from "../data/display-text.ts";
import { Dialog } from "./dialog.tsx";
import { FieldList } from "./text.tsx";

/** After "refused", nothing has changed, so the user may correct the inputs and confirm again. */
type ActionState =
  | { kind: "unconfirmed" | "running"; message?: undefined }
  | { kind: "done" | "refused" | "failed"; message: string };

interface Props {
  action: Action;
  /** Also called after a failure, which may have changed something. */
  onSettled: () => void;
  onClose: () => void;
}

function InputField({ input: { kind, name, label, defaultValue } }: { input: ActionInput }) {
  if (kind === "checkbox")
    return (
      <label>
        <input type="checkbox" name={name} /> {label}
      </label>
    );
  return (
    <label class="field">
      {label}
      {kind === "json" ? (
        <textarea name={name} rows={3} spellcheck={false} />
      ) : (
        <input name={name} defaultValue={defaultValue} required autocomplete="off" />
      )}
    </label>
  );
}

/** Describes an action, asks for confirmation, and then shows its outcome. */
export function ActionDialog({ action, onSettled, onClose }: Props) {
  const [state, setState] = useState<ActionState>({ kind: "unconfirmed" });
  const formId = useId();
  const canConfirm = state.kind === "unconfirmed" || state.kind === "refused";
  const runAction = async (event: SubmitEvent) => {
    event.preventDefault();
    if (!canConfirm) return;
    const values = Object.fromEntries(new FormData(event.target as HTMLFormElement)) as Record<
      string,
      string
    >;
    setState({ kind: "running" });
    try {
      setState({ kind: "done", message: await action.run(values) });
    } catch (thrown) {
      const error = toAdminError(thrown);
      const message = formatFailure(error, "It may have been applied.");
      setState({ kind: error.applied === "no" ? "refused" : "failed", message });
    }
    onSettled();
  };
  const confirmButton = canConfirm && (
    <button class="primary" form={formId}>
      {action.verb} now
    </button>
  );
  return (
    <Dialog
      title={formatActionTitle(action)}
      status={
        state.kind === "done" ? `✓ ${state.message}` : state.kind === "running" ? "Applying…" : undefined
      }
      error={state.kind === "done" ? undefined : state.message}
      buttons={confirmButton}
      onClose={onClose}
    >
      <p class="muted">{action.description}</p>
      <form id={formId} class="stack" onSubmit={(event) => void runAction(event)}>
        <FieldList fields={action.details} />
        {action.inputs?.map((input) => (
          <InputField input={input} />
        ))}
      </form>
    </Dialog>
  );
}
