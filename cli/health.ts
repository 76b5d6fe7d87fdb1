import type { Command } from "commander";
import { EXIT_CODES } from "./admin-command.ts";
import { addClientSecurityFlags, clientCredentials } from "./credentials.ts";
import { printLine } from "./output.ts";

const TIMEOUT_MS = 3000;

export function addHealthCommand(program: Command): void {
  const command = program
    .command("health <host:port>")
    .description("run a gRPC health check on a router or node; exits with 0 only if it is serving");
  addClientSecurityFlags(command).action(async (address: string) => {
    const [{ GrpcChannel }, { callUnary }, { service }] = await Promise.all([
      import("../transport/grpc/channel.ts"),
      import("../transport/grpc/client.ts"),
      import("grpc-health-check"),
    ]);
    const channel = new GrpcChannel(address, { tls: clientCredentials.tls });
    const { status } = (await callUnary(channel, service.Check!, {}, TIMEOUT_MS)) as { status: string };
    channel.close();
    printLine(status);
    if (status !== "SERVING") process.exitCode = EXIT_CODES.unhealthy;
  });
}
