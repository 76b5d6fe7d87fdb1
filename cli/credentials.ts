/** The flags for tokens and TLS. No flag takes a secret, because other users can read a process's arguments. */
import type { Command } from "commander";
import type { ClientCredentials } from "../transport/auth/client-credentials.ts";
import { readSecretFile } from "../transport/auth/secret-file.ts";
import type { SecurityOptions, ServerTlsOptions } from "../transport/auth/server-security.ts";
import { createFlag } from "./flags.ts";

const HELP_GROUP = "Security:";
const createSecurityFlag = (flags: string, description: string) =>
  createFlag(flags, description).helpGroup(HELP_GROUP);

function addTlsFlags(command: Command): Command {
  return command
    .addOption(createSecurityFlag("--tls-ca <file>", "the CA certificates for verifying servers"))
    .addOption(createSecurityFlag("--tls-cert <file>", "this process's certificate chain"))
    .addOption(createSecurityFlag("--tls-key <file>", "the private key of --tls-cert"))
    .addOption(
      createSecurityFlag(
        "--tls-server-name <name>",
        "the expected name in server certificates (default: the host)",
      ),
    );
}

function getTlsOptions(command: Command): ServerTlsOptions | undefined {
  const flags = command.opts<Record<string, string | undefined>>();
  const tls = { ca: flags.tlsCa, cert: flags.tlsCert, key: flags.tlsKey, serverName: flags.tlsServerName };
  const definedEntries = Object.entries({ ...tls, clientCa: flags.tlsClientCa }).filter(
    ([, value]) => value !== undefined,
  );
  return definedEntries.length > 0 ? Object.fromEntries(definedEntries) : undefined;
}

export const createInsecureListenFlag = () =>
  createSecurityFlag(
    "--insecure",
    "listen on a non-loopback address without TLS or credentials, and send store credentials without TLS",
  );

export const createInsecureStoreFlag = () =>
  createSecurityFlag("--insecure", "send store credentials to a non-loopback address without TLS");

export function addServerSecurityFlags(command: Command): Command {
  return addTlsFlags(command)
    .addOption(
      createSecurityFlag("--tls-client-ca <file>", "require client certificates signed by these CAs"),
    )
    .addOption(
      createSecurityFlag(
        "--tokens-file <file>",
        "lines of PERMISSIONS TOKEN [NAME]; or set SHARDLING_TOKENS",
      ),
    )
    .addOption(createInsecureListenFlag());
}

export function getServerSecurityOptions(command: Command): SecurityOptions {
  const { tokensFile, insecure } = command.opts<{ tokensFile?: string; insecure?: boolean }>();
  const tokens = process.env.SHARDLING_TOKENS;
  return { tokens, tokensFile, tls: getTlsOptions(command), insecure };
}

/** Set from the running command's flags, before its action. */
export const clientCredentials: ClientCredentials = {};

export function addClientSecurityFlags(command: Command): Command {
  command
    .addOption(
      createSecurityFlag("--token-file <file>", "a file that contains the token; or set SHARDLING_TOKEN"),
    )
    .addOption(createSecurityFlag("--tls", "use TLS, which every --tls-… flag implies"));
  return addTlsFlags(command)
    .addOption(createSecurityFlag("--insecure", "send the token to a non-loopback address without TLS"))
    .hook("preAction", () => {
      const { tokenFile, tls, insecure } = command.opts<{
        tokenFile?: string;
        tls?: boolean;
        insecure?: boolean;
      }>();
      clientCredentials.token =
        tokenFile === undefined
          ? process.env.SHARDLING_TOKEN || undefined
          : () => readSecretFile(tokenFile, "token");
      clientCredentials.tls = getTlsOptions(command) ?? tls;
      clientCredentials.insecure = insecure;
    });
}

/** Adds the client flags to every subcommand that has --router. */
export function addSecurityFlagsToRouterCommands(parent: Command): void {
  for (const command of parent.commands) {
    if (command.options.some((option) => option.long === "--router")) addClientSecurityFlags(command);
    addSecurityFlagsToRouterCommands(command);
  }
}
