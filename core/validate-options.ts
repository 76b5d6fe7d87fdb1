import { throwInvalidInput } from "./errors.ts";
import { quote } from "./text.ts";

/** A misspelt option would otherwise be ignored. `label` is what the error calls one, such as "call option". */
export function checkKnownOptions(options: object, knownNames: readonly string[], label: string): void {
  for (const name in options)
    if (!knownNames.includes(name))
      throwInvalidInput(`there is no ${label} ${quote(name)}; there are ${knownNames.join(", ")}`);
}
