import { describeValue } from "./describe-value.ts";
import { throwInvalidInput } from "./errors.ts";

const LABEL_PATTERN = /^[\w.:@[\]-]{1,253}$/;

/** Validates an optional server name, host label or zone. */
export function checkLabel(label: unknown, optionName: string): void {
  if (label !== undefined && !(typeof label === "string" && LABEL_PATTERN.test(label)))
    throwInvalidInput(
      `${optionName} ${describeValue(label)} must be 1 to 253 letters, digits and . _ : @ [ ] -`,
    );
}
