import { Command, InvalidArgumentError } from "commander";

export function parsePositiveNumber(text: string): number {
  const value = Number(text);
  if (value > 0 && Number.isFinite(value)) return value;
  throw new InvalidArgumentError("It must be a number greater than 0.");
}

const toKebabCase = (name: string) => name.replaceAll(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);

type NumericFlags<Name extends string> = Record<Name, [defaultValue: number, description: string]>;

/**
 * Parses a benchmark's numeric flags, and `--only` if it has `cases`. `command` may declare other arguments.
 * `selectedCases` are the cases whose name matches `--only`.
 */
export function parseFlags<Name extends string, Case = never>(
  numericFlags: NumericFlags<Name>,
  cases: Record<string, Case> = {},
  command = new Command("npm run bench -- NAME"),
): Record<Name, number> & { selectedCases: [name: string, benchCase: Case][] } {
  const caseNames = Object.keys(cases).join("; ");
  for (const [name, [defaultValue, description]] of Object.entries<[number, string]>(numericFlags))
    command.option(`--${toKebabCase(name)} <number>`, description, parsePositiveNumber, defaultValue);
  if (caseNames) command.option("--only <pattern>", `run the cases that match, of: ${caseNames}`);
  const flags = command.parse().opts<Record<Name, number> & { only?: string }>();
  const selectedCases = Object.entries(cases).filter(([name]) => new RegExp(flags.only ?? "").test(name));
  if (caseNames && selectedCases.length === 0)
    command.error(`--only "${flags.only}" matches none of: ${caseNames}`);
  return { ...flags, selectedCases };
}
