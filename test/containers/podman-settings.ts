import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CACHE_DIRECTORY } from "../support/debian.ts";

export const PODMAN_DIRECTORY = join(CACHE_DIRECTORY, "podman");

const getPath = (name: string) => join(PODMAN_DIRECTORY, name);

/** Returns the prefix that runs a command in new network, process and mount namespaces, with empty runtime state. */
export function createNamespaceCommand(): string[] {
  const script = `set -e; ip link set lo up
    for path in /run "$1" "$2"; do mount -t tmpfs tmpfs "$path"; done
    shift 2; exec catatonit -- "$@"`;
  const flags = ["--net", "--pid", "--mount-proc", "--kill-child"];
  return ["unshare", ...flags, "sh", "-c", script, "sh", getPath("run"), getPath("tmp")];
}

/** Returns an environment in which Podman has storage of its own, so that a stand-in never replaces a user's image. */
export function createPodmanEnvironment(): NodeJS.ProcessEnv {
  mkdirSync(PODMAN_DIRECTORY, { recursive: true });
  writeFileSync(
    getPath("storage.conf"),
    `[storage]
     driver = "overlay"
     graphroot = "${getPath("storage")}"
     runroot = "${getPath("run")}"\n`,
  );
  // These settings need neither systemd nor cgroup v2, nor the right to raise resource limits.
  writeFileSync(
    getPath("containers.conf"),
    `[containers]
     default_ulimits = ["nofile=20000:20000", "nproc=4096:4096"]
     log_driver = "k8s-file"
     [engine]
     runtime = "runc"
     cgroup_manager = "cgroupfs"
     lock_type = "file"
     events_logger = "file"
     tmp_dir = "${getPath("tmp")}"
     [network]
     network_backend = "netavark"
     network_config_dir = "${getPath("networks")}"\n`,
  );
  return {
    ...process.env,
    PODMAN_IGNORE_CGROUPSV1_WARNING: "1",
    CONTAINERS_STORAGE_CONF: getPath("storage.conf"),
    CONTAINERS_CONF_OVERRIDE: getPath("containers.conf"),
  };
}
