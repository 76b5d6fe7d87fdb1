/**
 * Checks that each top-level directory imports only from the layers beneath it, and that no files import each other in
 * a cycle, type-only imports included. Usage: node scripts/check-imports.ts [ROOT_DIRECTORY]
 */
import { readdirSync, readFileSync } from "node:fs";
import { join, posix } from "node:path";

const SHARED_LAYERS = ["core", "proto", "entity", "placement", "hotspots", "transport"];
const CLUSTER_LAYERS = [...SHARED_LAYERS, "store", "rpc"];
const SERVER_LAYERS = [...CLUSTER_LAYERS, "cluster", "server"];
const ALL_LAYERS = [...SERVER_LAYERS, "admin", "client", "router", "shard-node"];

/** By directory: the other directories that it may import from. */
const ALLOWED_IMPORTS: Record<string, string[]> = {
  core: [],
  proto: [],
  entity: ["core"],
  placement: ["core"],
  hotspots: ["core"],
  store: ["core"],
  transport: ["core", "proto"],
  rpc: SHARED_LAYERS,
  cluster: CLUSTER_LAYERS,
  server: [...CLUSTER_LAYERS, "cluster"],
  admin: SERVER_LAYERS,
  client: [...SHARED_LAYERS, "rpc"],
  router: [...SERVER_LAYERS, "admin"],
  "shard-node": SERVER_LAYERS,
  cli: ALL_LAYERS,
  dashboard: ALL_LAYERS,
  testing: ALL_LAYERS,
  examples: [],
  bench: ["examples"],
};
/** These import the product by its package name, as users do. The product itself imports by path. */
const CONSUMER_DIRECTORIES = ["examples", "bench"];
const EXCEPTIONS = [
  // Models of the pure modules, which have no public export.
  { file: /^bench\/herd\/detector\.ts$/, target: /^hotspots\// },
  { file: /^bench\/planner(-model)?\.ts$/, target: /^(placement\/|core\/collections\/sum\.ts$)/ },
  // It injects faults with the chaos run's harness.
  { file: /^bench\/failover\.ts$/, target: /^test\/(chaos|harness|support)\// },
  // It starts its nodes with the same harness, and sums balances.
  { file: /^bench\/transfers\//, target: /^(test\/harness\/|core\/collections\/sum\.ts$)/ },
  // Code that is not measured: starting stores, reading the cluster's status, and printing.
  { file: /^bench\//, target: /^(test\/support\/(nats|postgres).*|cli\/(admin-client|table)\.ts)$/ },
];
const UNCHECKED_DIRECTORIES = ["node_modules", "dist", "test", "scripts"];
const SEPARATE_PACKAGE = "bench/peers/";

/** Static imports, re-exports, `import()` and `require()`. */
const IMPORT_PATTERN = /(?:\bfrom\s+|^import\s+|\b(?:import|require)\(\s*)["']([^"'\n]+)["']/gm;

const getTopDirectory = (path: string) => path.split("/")[0]!;

function resolveImport(file: string, specifier: string): string | undefined {
  if (specifier === "#wire") return "proto/generated/wire.js";
  return specifier.startsWith(".") ? posix.join(posix.dirname(file), specifier) : undefined;
}

function findLayerViolation(file: string, specifier: string): string | undefined {
  const directory = getTopDirectory(file);
  const isConsumer = CONSUMER_DIRECTORIES.includes(directory);
  if (/^shardling(\/|$)/.test(specifier))
    return isConsumer ? undefined : "the product must import its own files by path";
  const target = resolveImport(file, specifier);
  const allowedDirectories = [directory, ...ALLOWED_IMPORTS[directory]!];
  if (target === undefined || allowedDirectories.includes(getTopDirectory(target))) return undefined;
  if (EXCEPTIONS.some((rule) => rule.file.test(file) && rule.target.test(target))) return undefined;
  return `${directory}/ may import only ${allowedDirectories.join(", ")}${isConsumer ? " and public exports" : ""}`;
}

function findLayerViolations(file: string, specifiers: string[]): string[] {
  const directory = getTopDirectory(file);
  if (!Object.hasOwn(ALLOWED_IMPORTS, directory))
    return [`${file}: scripts/check-imports.ts has no rule for ${directory}/`];
  return specifiers.flatMap((specifier) => {
    const violation = findLayerViolation(file, specifier);
    return violation ? `${file} imports ${specifier}: ${violation}` : [];
  });
}

/** A depth-first search that reports one cycle for each back edge. */
function findCycles(specifiersByFile: Map<string, string[]>): string[] {
  const cycles: string[] = [];
  const visitedFiles = new Set<string>();
  const visitFile = (file: string, importChain: string[]) => {
    const index = importChain.indexOf(file);
    if (index >= 0) cycles.push(`${[...importChain.slice(index), file].join(" -> ")}: import cycle`);
    if (visitedFiles.has(file)) return;
    visitedFiles.add(file);
    for (const specifier of new Set(specifiersByFile.get(file))) {
      const target = resolveImport(file, specifier);
      if (target !== undefined) visitFile(target, [...importChain, file]);
    }
  };
  for (const file of specifiersByFile.keys()) visitFile(file, []);
  return cycles;
}

function listSourceFiles(rootDirectory: string): string[] {
  return readdirSync(rootDirectory, { withFileTypes: true })
    .filter((entry) => entry.isDirectory())
    .filter(({ name }) => !name.startsWith(".") && !UNCHECKED_DIRECTORIES.includes(name))
    .flatMap(({ name }) =>
      readdirSync(join(rootDirectory, name), { recursive: true, encoding: "utf8" })
        .filter((path) => /\.[cm]?[jt]sx?$/.test(path) && !path.includes("node_modules"))
        .map((path) => `${name}/${path}`),
    )
    .filter((file) => !file.startsWith(SEPARATE_PACKAGE));
}

const [rootDirectory = "."] = process.argv.slice(2);
const specifiersByFile = new Map(
  listSourceFiles(rootDirectory).map((file) => {
    const matches = readFileSync(join(rootDirectory, file), "utf8").matchAll(IMPORT_PATTERN);
    return [file, [...matches].map(([, specifier]) => specifier!)];
  }),
);
const violations = [...specifiersByFile].flatMap(([file, specifiers]) =>
  findLayerViolations(file, specifiers),
);
const cycles = findCycles(specifiersByFile);
const summary = `${specifiersByFile.size} files, ${violations.length} layer violations, ${cycles.length} import cycles`;
console.log([...violations, ...cycles, summary].join("\n"));
process.exitCode = violations.length + cycles.length > 0 || specifiersByFile.size === 0 ? 1 : 0;
