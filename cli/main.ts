#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command } from "commander";
import { addBackupCommands } from "./backup.ts";
import { addCallCommands } from "./call.ts";
import { addSecurityFlagsToRouterCommands } from "./credentials.ts";
import { addDeadLettersCommand } from "./dead-letters.ts";
import { checkArgumentEncoding, parseBooleanVariables } from "./flags.ts";
import { formatCliError } from "./format-error.ts";
import { addHotspotCommands } from "./hotspots.ts";
import { addIndexCommands } from "./indexes.ts";
import { addKeysCommand } from "./keys.ts";
import { addLimitsCommand } from "./limits.ts";
import { ignoreClosedStdout } from "./output.ts";
import { addPendingCommand } from "./pending.ts";
import { addQuarantineCommand } from "./quarantine.ts";
import { addServerCommands } from "./serve.ts";
import { addShardCommands } from "./shard-commands.ts";
import { addStatusCommands } from "./status.ts";
import { addEntityCommands } from "./stored-entities.ts";
import { addSubscribeCommand } from "./subscribe.ts";
import { addWorkflowsCommand } from "./workflows.ts";

const { version, description } = createRequire(import.meta.url)("shardling/package.json") as Record<
  string,
  string
>;
const program = new Command("shardling").description(description!).version(version!);
addServerCommands(program.commandsGroup("Run:"));
addStatusCommands(program.commandsGroup("Inspect a cluster:"));
addHotspotCommands(program);
addEntityCommands(program.commandsGroup("Work with entities:"));
addCallCommands(program);
addSubscribeCommand(program);
addIndexCommands(program);
addWorkflowsCommand(program);
addPendingCommand(program);
addDeadLettersCommand(program);
addQuarantineCommand(program);
addLimitsCommand(program);
addShardCommands(program.commandsGroup("Move shards:"));
addBackupCommands(program.commandsGroup("Back up and restore:"));
addKeysCommand(program.commandsGroup("Without a cluster:"));
program.helpCommand(true);
addSecurityFlagsToRouterCommands(program);
program.hook("preAction", (_program, command) => {
  checkArgumentEncoding(command);
  parseBooleanVariables(command);
});

// Only `top` and `subscribe` exit; a server keeps running.
ignoreClosedStdout(() => ["top", "subscribe"].includes(program.args[0]!) && process.exit());

try {
  await program.parseAsync();
} catch (error) {
  process.stderr.write(formatCliError(error), () => process.exit(1));
}
