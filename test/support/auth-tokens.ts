import { randomBytes } from "node:crypto";

export const createToken = () => randomBytes(16).toString("hex");

export const TOKEN_BY_ROLE = { client: createToken(), admin: createToken(), peer: createToken() };

/** A value for the `tokens` option that grants each role's permission to its token. */
export const TOKEN_LIST = [
  `peer ${TOKEN_BY_ROLE.peer}`,
  `admin ${TOKEN_BY_ROLE.admin} operator`,
  `client ${TOKEN_BY_ROLE.client} app`,
].join("\n");

/** The options of an `InProcessCluster` whose servers require the tokens of `TOKEN_LIST`. */
export const TOKEN_AUTH_OPTIONS = {
  security: { tokens: TOKEN_LIST },
  clientOptions: { token: TOKEN_BY_ROLE.client },
};
