/** A real nginx as a reverse proxy on loopback. It does not import vitest. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import {
  CACHE_DIRECTORY,
  findInstalledProgram,
  getLibraryEnvironment,
  unpackWithDependencies,
} from "./debian.ts";
import { reservePorts } from "./reserve-ports.ts";
import { waitUntil } from "./wait-until.ts";

const UNPACKED_ROOT = join(CACHE_DIRECTORY, "nginx");
const TEMP_PATH_MODULES = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];

const getProgramPath = () => findInstalledProgram("nginx") ?? join(UNPACKED_ROOT, "usr/sbin/nginx");

export const hasNginx = () => existsSync(getProgramPath());

/** Unpacks Debian's package unless nginx is available. Installing it would start a system service on port 80. */
export function provisionNginx(): void {
  if (!hasNginx()) unpackWithDependencies("nginx", /^(nginx$|lib(?!.*perl))/, UNPACKED_ROOT);
}

export type Nginx = AsyncDisposable & { address: string };

/** The paths of PEM files. */
interface TlsFiles {
  cert: string;
  key: string;
}

/** `proxy_pass` is the only directive that affects proxying. */
export function startNginx(upstreamAddress: string): Promise<Nginx> {
  return startWithConfig(
    (address) => `server { listen ${address}; location / { proxy_pass http://${upstreamAddress}; } }`,
  );
}

/** Terminates TLS, and sends the requests to `upstreamAddresses` in turn. docs/dashboard.md has the same directives. */
export function startTlsLoadBalancer(upstreamAddresses: string[], { cert, key }: TlsFiles): Promise<Nginx> {
  return startWithConfig(
    (address) =>
      `upstream routers { ${upstreamAddresses.map((upstream) => `server ${upstream};`).join(" ")} }
       server {
         listen ${address} ssl; ssl_certificate ${cert}; ssl_certificate_key ${key};
         location / { proxy_pass http://routers; proxy_set_header Host localhost; }
       }`,
  );
}

/** The directives that it adds to those of `createConfig` keep nginx inside its prefix directory. */
async function startWithConfig(createConfig: (address: string) => string): Promise<Nginx> {
  const address = `127.0.0.1:${(await reservePorts(1))[0]}`;
  const prefixDirectory = mkdtempSync(join(tmpdir(), "shardling-nginx-"));
  writeFileSync(
    join(prefixDirectory, "nginx.conf"),
    `daemon off; master_process off; pid nginx.pid; error_log stderr;
     events {}
     http {
       access_log off;
       ${TEMP_PATH_MODULES.map((name) => `${name}_temp_path ${name};`).join(" ")}
       ${createConfig(address)}
     }`,
  );
  const child = spawn(getProgramPath(), ["-p", prefixDirectory, "-c", "nginx.conf"], {
    env: getLibraryEnvironment(UNPACKED_ROOT),
    stdio: ["ignore", "ignore", "inherit"],
  });
  const closed = once(child, "close");
  const cleanUp = () => {
    process.off("exit", cleanUp);
    child.kill("SIGKILL");
    rmSync(prefixDirectory, { recursive: true, force: true });
  };
  process.on("exit", cleanUp);
  // nginx writes its pid file after it has opened its listening sockets.
  await waitUntil(() => existsSync(join(prefixDirectory, "nginx.pid")));
  return {
    address,
    async [Symbol.asyncDispose]() {
      cleanUp();
      await closed;
    },
  };
}
