import { type Command, InvalidArgumentError, Option } from "commander";
import { quote } from "../core/text.ts";
import { DEFAULT_ROUTER_ADDRESS } from "../transport/address.ts";

/** Also binds an environment variable: SHARDLING_LEASE_MS for `--lease-ms`. */
export function createFlag(flags: string, description: string): Option {
  const option = new Option(flags, description);
  return option.env(`SHARDLING_${option.name().toUpperCase().replaceAll("-", "_")}`);
}

/** Commander treats any value of a boolean flag's environment variable as true, even "false". */
export function parseBooleanVariables(command: Command): void {
  for (const option of command.options) {
    if (!option.isBoolean() || command.getOptionValueSource(option.attributeName()) !== "env") continue;
    const value = process.env[option.envVar!]!;
    if (!/^(true|1|false|0|)$/.test(value))
      throw new Error(`${option.envVar} must be true or false; got ${quote(value)}`);
    command.setOptionValue(option.attributeName(), value === "true" || value === "1");
  }
}

/** Node.js replaces each invalid byte of an argument or variable with U+FFFD, which makes distinct ids and keys equal. */
export function checkArgumentEncoding(command: Command): void {
  const isInvalid = (value: unknown) => String(value).includes("\ufffd");
  const argument = command.args.find(isInvalid);
  // An option's value is not printed, because it may be a secret.
  const label = argument
    ? `the argument ${quote(argument)}`
    : command.options.find((option) => isInvalid(command.getOptionValue(option.attributeName())))?.long;
  if (label) throw new Error(`${label} is not UTF-8, or contains U+FFFD; use a UTF-8 locale`);
}

export function createNumberFlag(flags: string, description: string): Option {
  return createFlag(flags, description).argParser((text) => {
    const value = Number(text);
    if (Number.isFinite(value) && value > 0) return value;
    throw new InvalidArgumentError("It must be a number greater than 0.");
  });
}

export const createRouterFlag = () =>
  createFlag("--router <host:port>", "the address of any router").default(DEFAULT_ROUTER_ADDRESS);

export const createJsonFlag = () => createFlag("--json", "print JSON");
