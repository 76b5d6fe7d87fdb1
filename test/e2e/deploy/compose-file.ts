/** docker-compose.yml, interpolated with random values for the secrets that docs/operations.md creates. */
import { randomBytes } from "node:crypto";
import { parse } from "yaml";
import { readProjectFile } from "./project-files.ts";

export const SECRET_NAMES = /for name in ([A-Z_ ]+);/
  .exec(readProjectFile("docs/operations.md"))![1]
  .split(" ");

// nats-server would parse an unquoted value with a leading digit as a number.
export const secrets = Object.fromEntries(
  SECRET_NAMES.map((name) => [name, `1${randomBytes(12).toString("hex")}`]),
);

const interpolated = readProjectFile("docker-compose.yml").replace(
  /\$\$|\$\{(\w+)[^}]*\}/g,
  (_match, name) => (name ? secrets[name] : "$"),
);

export const { services } = parse(interpolated, { merge: true });
