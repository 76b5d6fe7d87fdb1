/** docker-compose.yml as a project with a random name, so that it cannot touch a deployment on the same engine. */
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { secrets, services } from "../e2e/deploy/compose-file.ts";
import { REPOSITORY_ROOT } from "../support/subprocess.ts";
import { type Engine, runProgram } from "./engine.ts";

export type ServiceName = "node" | "router";

interface ServiceOverrides {
  environment?: Record<string, string>;
  mem_limit?: string;
}

export class ComposeProject {
  readonly name = `shardling-test-${randomBytes(4).toString("hex")}`;
  private readonly image = `localhost/${this.name}`;
  private readonly engine: Engine;
  private readonly overridePath: string;
  private readonly command: string[];

  constructor(engine: Engine, directory: string) {
    this.engine = engine;
    this.overridePath = join(directory, "override.json");
    const envPath = join(directory, "env");
    writeFileSync(
      envPath,
      Object.entries(secrets)
        .map(([name, value]) => `${name}=${value}\n`)
        .join(""),
    );
    this.setOverrides({});
    const files = ["--file", "docker-compose.yml", "--file", this.overridePath];
    this.command = [
      ...engine.composeCommand,
      "--progress=quiet",
      "--project-name",
      this.name,
      "--env-file",
      envPath,
      ...files,
    ];
  }

  /** Applies to the routers and nodes that are created from now on. */
  setOverrides({ environment, ...overrides }: ServiceOverrides): void {
    // Debian's nats-server may be a release with a known durability defect, unlike the official image's.
    const standInEnvironment = this.engine.program === "podman" && {
      SHARDLING_STORE: `${services.node.environment.SHARDLING_STORE}?durability=assumed`,
    };
    const service = {
      image: this.image,
      environment: { ...standInEnvironment, ...environment },
      ...overrides,
    };
    writeFileSync(this.overridePath, JSON.stringify({ services: { node: service, router: service } }));
  }

  runEngine(...engineArguments: string[]): Promise<string> {
    return runProgram([this.engine.program, ...engineArguments], this.engine.env);
  }

  runCompose(...composeArguments: string[]): Promise<string> {
    return runProgram([...this.command, ...composeArguments], this.engine.env);
  }

  async buildImage(): Promise<void> {
    await this.runEngine("build", ...this.engine.buildFlags, "--tag", this.image, ".");
  }

  /** Starts the missing containers, and waits until all are healthy. */
  async startServices(replicaCounts: Partial<Record<ServiceName, number>> = {}): Promise<void> {
    const scaleFlags = Object.entries(replicaCounts).map(([name, count]) => `--scale=${name}=${count}`);
    await this.runCompose("up", "--wait", "--no-build", "--no-recreate", ...scaleFlags);
  }

  async listContainers(serviceName: ServiceName): Promise<string[]> {
    return (await this.runCompose("ps", "--quiet", serviceName)).split("\n");
  }

  /** Runs a script in a container of the image, on the project's network. It is not a replica of any service. */
  spawnScript(path: string, scriptArguments: string[]) {
    const flags = ["--rm", "--interactive", `--network=${this.name}_default`, `--name=${this.name}-script`];
    const command = ["node", "/app/script.ts", ...scriptArguments];
    return spawn(
      this.engine.program,
      ["run", ...flags, `--volume=${path}:/app/script.ts:ro`, this.image, ...command],
      {
        cwd: REPOSITORY_ROOT,
        env: this.engine.env,
        stdio: ["pipe", "pipe", "inherit"],
      },
    );
  }

  /** Removes the containers, volumes, network and image. */
  async remove(): Promise<void> {
    await Promise.allSettled([this.runEngine("rm", "--force", `${this.name}-script`)]);
    await this.runCompose("down", "--volumes", "--timeout", "0");
    await Promise.allSettled([this.runEngine("rmi", "--no-prune", this.image)]);
  }
}
