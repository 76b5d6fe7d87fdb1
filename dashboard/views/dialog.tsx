import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { captureFocus } from "./focus.ts";
import { WrappedText } from "./text.tsx";

interface Props {
  title: string;
  isWide?: boolean;
  /** The progress or outcome. Like `error`, it is in the footer, which is always in view. */
  status?: string | undefined;
  error: string | undefined;
  /** Rendered after the Close button, which has the initial focus so that an accidental Enter confirms nothing. */
  buttons: ComponentChildren;
  onClose: () => void;
  children: ComponentChildren;
}

/**
 * The first click of a double click changes what is under the pointer. The second could then confirm a dialog that has
 * just opened, or close one before its outcome is read.
 */
function ignoreRepeatedClick(event: MouseEvent): void {
  if (event.detail <= 1) return;
  event.preventDefault();
  event.stopPropagation();
}

export function Dialog({ title, isWide, status, error, buttons, onClose, children }: Props) {
  const dialogRef = useRef<HTMLDialogElement>(null);
  const restoreFocusRef = useRef(() => {});
  useLayoutEffect(() => {
    restoreFocusRef.current = captureFocus();
    dialogRef.current!.showModal();
  }, []);
  const handleClose = () => {
    // The browser returns the focus only if the element that opened the dialog still exists.
    restoreFocusRef.current();
    onClose();
  };
  return (
    <dialog ref={dialogRef} class={isWide ? "panel wide" : "panel"} aria-label={title} onClose={handleClose}>
      <h2>
        <WrappedText text={title} />
      </h2>
      {children}
      <footer>
        <p role="status">{status}</p>
        {error && (
          <p role="alert" class="error">
            <WrappedText text={error} />
          </p>
        )}
        <div class="buttons" onClickCapture={ignoreRepeatedClick} onMouseDownCapture={ignoreRepeatedClick}>
          <button autofocus onClick={() => dialogRef.current!.close()}>
            Close
          </button>
          {buttons}
        </div>
      </footer>
    </dialog>
  );
}
