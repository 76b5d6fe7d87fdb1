/**
 * The bearer tokens that a server accepts. Entries are separated by newlines or ";":
 *
 *   PERMISSION[,PERMISSION…] TOKEN [NAME]   # comment
 */
import { hash, timingSafeEqual } from "node:crypto";
import { throwInvalidInput } from "../../core/errors.ts";
import type { Peer, Permission } from "../network.ts";

export const ALL_PERMISSIONS: readonly Permission[] = ["client", "admin", "peer"];
export const TOKEN_FORMAT_MESSAGE = "a token is 16 to 512 characters from A-Z, a-z, 0-9 and . _ ~ + / = -";
const MAX_TOKENS = 1000;

export type Grant = Omit<Peer, "ip">;

export const isValidToken = (text: string) => /^[\w.~+/=-]{16,512}$/.test(text);
/** Digests have a fixed length, so comparing them does not leak the length of a token. */
const hashToken = (token: string) => hash("sha256", token, "buffer");

export class TokenList {
  readonly #peerToken: string;
  readonly #entries: { digest: Buffer; grant: Grant }[] = [];

  /** No error message quotes `text`, because any word of a malformed line may be a token. */
  constructor(text: string) {
    const entries = text
      .replace(/#.*/g, "")
      .split(/\r\n?|\n/)
      .flatMap((line, index) => line.split(";").map((entry) => [index + 1, entry.trim()] as const));
    const seenTokens = new Set<string>();
    let peerToken: string | undefined;
    for (const [lineNumber, entry] of entries) {
      if (entry === "") continue;
      const throwLineError = (reason: string) =>
        throwInvalidInput(`line ${lineNumber} of the tokens: ${reason}`);
      const [permissionsText = "", token = "", identity, ...extraWords] = entry.split(/\s+/);
      const permissions = permissionsText.split(",") as Permission[];
      if (extraWords.length > 0 || !permissions.every((permission) => ALL_PERMISSIONS.includes(permission))) {
        throwLineError(
          `expected PERMISSIONS TOKEN [NAME], where PERMISSIONS is one or more of ${ALL_PERMISSIONS.join(",")}`,
        );
      }
      if (!isValidToken(token)) throwLineError(TOKEN_FORMAT_MESSAGE);
      if (identity !== undefined && !/^[\w.@-]{1,64}$/.test(identity))
        throwLineError("a name is up to 64 letters, digits and . _ @ -");
      if (seenTokens.has(token)) throwLineError("an earlier entry has the same token");
      if (this.#entries.length === MAX_TOKENS) throwLineError(`there may be at most ${MAX_TOKENS} tokens`);
      seenTokens.add(token);
      this.#entries.push({ digest: hashToken(token), grant: { permissions, identity } });
      if (permissions.includes("peer")) peerToken ??= token;
    }
    if (peerToken === undefined)
      throwInvalidInput("the tokens must include one with the peer permission, for calls to nodes");
    this.#peerToken = peerToken;
  }

  /** Returns the token that this server presents to nodes: the first with the peer permission. */
  getPeerToken(): string {
    return this.#peerToken;
  }

  /** Compares `token` with every entry, so that the time taken does not reveal which entry matched. */
  findGrant(token: string): Grant | undefined {
    const digest = hashToken(token);
    return this.#entries.filter((entry) => timingSafeEqual(entry.digest, digest))[0]?.grant;
  }
}
