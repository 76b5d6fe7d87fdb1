/** Unpacks servers from Debian packages. It installs nothing and does not need root. */
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

export const CACHE_DIRECTORY = fileURLToPath(new URL("../../.cache", import.meta.url));
const KEYRING_PATH = "/usr/share/keyrings/debian-archive-keyring.gpg";

export function runCommand(command: string, commandArguments: string[], cwd?: string): string {
  return execFileSync(command, commandArguments, { cwd, encoding: "utf8", stdio: "pipe", timeout: 120_000 });
}

export function findInstalledProgram(name: string): string | undefined {
  const directories = [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin"];
  return directories.map((directory) => join(directory, name)).find((path) => existsSync(path));
}

function readSystemCodename(): string {
  return runCommand("sh", ["-c", '. /etc/os-release && echo "$VERSION_CODENAME"']).trim();
}

/** Unpacks the selected packages into a temporary tree, and passes its root to `moveToCache`. */
export function unpackFromDebian(
  release: string,
  selectPackages: (aptGet: (...commandArguments: string[]) => string) => string[],
  moveToCache: (root: string) => void,
): void {
  mkdirSync(CACHE_DIRECTORY, { recursive: true });
  const workDirectory = mkdtempSync(join(CACHE_DIRECTORY, "debian-"));
  try {
    mkdirSync(join(workDirectory, "lists/partial"), { recursive: true });
    writeFileSync(
      join(workDirectory, "sources.list"),
      `deb [signed-by=${KEYRING_PATH}] ${findDebianMirror()} ${release} main\n`,
    );
    // A private state directory and no hooks, so that the system is not modified.
    writeFileSync(
      join(workDirectory, "apt.conf"),
      `Dir::Etc::sourcelist "${workDirectory}/sources.list"; Dir::Etc::sourceparts "-";
       Dir::State::lists "${workDirectory}/lists"; Dir::Cache "${workDirectory}"; Acquire::Languages "none";
       #clear APT::Update::Pre-Invoke;
       #clear APT::Update::Post-Invoke;
       #clear APT::Update::Post-Invoke-Success;\n`,
    );
    const aptGet = (...commandArguments: string[]) =>
      runCommand("apt-get", ["-c", "apt.conf", ...commandArguments], workDirectory);
    aptGet("update");
    aptGet("download", ...selectPackages(aptGet));
    for (const name of readdirSync(workDirectory))
      if (name.endsWith(".deb")) runCommand("dpkg", ["-x", name, "root"], workDirectory);
    moveToCache(join(workDirectory, "root"));
  } finally {
    rmSync(workDirectory, { recursive: true, force: true });
  }
}

/** Unpacks into `destination` the packages that match `pattern`, of those that installing `packageName` would add. */
export function unpackWithDependencies(packageName: string, pattern: RegExp, destination: string): void {
  unpackFromDebian(
    readSystemCodename(),
    (aptGet) => {
      const plan = aptGet("install", "--simulate", "--no-install-recommends", packageName);
      return (plan.match(/(?<=^Inst )\S+/gm) ?? []).filter((name) => pattern.test(name));
    },
    (root) => {
      rmSync(destination, { recursive: true, force: true });
      renameSync(root, destination);
    },
  );
}

/** Returns the full paths of the entries of `directory`, or none if it does not exist. */
export function listDirectory(directory: string): string[] {
  return existsSync(directory) ? readdirSync(directory).map((name) => join(directory, name)) : [];
}

/** Returns the environment in which the programs unpacked in `root` find their libraries. */
export function getLibraryEnvironment(root: string): NodeJS.ProcessEnv {
  return { LD_LIBRARY_PATH: ["usr/lib", "lib"].flatMap((path) => listDirectory(join(root, path))).join(":") };
}

/** Reads the configured sources, which works before the first `apt-get update`. */
export function findDebianMirror(): string {
  const codename = readSystemCodename();
  const format = "$(RELEASE) $(COMPONENT) $(REPO_URI)";
  const mirror = runCommand("apt-get", ["indextargets", "--no-release-info", "--format", format])
    .split("\n")
    .map((line) => line.split(" "))
    .filter(
      ([release, component]) =>
        [codename, "stable", "testing", "unstable"].includes(release!) && component === "main",
    )
    .map(([, , uri]) => uri!)
    // Third parties name their suites after Debian's too.
    .sort((left, right) => Number(right.endsWith("/debian/")) - Number(left.endsWith("/debian/")))[0];
  if (!mirror) throw new Error("no Debian mirror is configured");
  return mirror;
}
