import { hash } from "node:crypto";

const PLAIN_KEY_PATTERN = /^[\w/-]*$/;
const BASE64_TOKEN_PREFIX = "=";

/** The stream and subject names of one cluster. Each segment of a key is a token, so a key prefix maps to a wildcard. */
export class Subjects {
  readonly streamName: string;
  readonly streamFilter: string;
  /** Receives the writes that confirm reads, and the checks of commits. */
  readonly scratchSubject: string;
  /** Matches `streamFilter`, and never has a message. */
  readonly unusedSubject: string;
  readonly highWaterStreamName: string;
  readonly highWaterSubject: string;
  /** The server republishes each write of a key to a subject outside the stream, for watches. */
  readonly republishMapping: { src: string; dest: string };
  private readonly keyPrefix: string;
  private readonly chunkPrefix: string;
  private readonly changePrefix: string;

  constructor(cluster: string) {
    const root = `shardling.${cluster}`;
    this.streamName = `SHARDLING_${cluster}`;
    this.streamFilter = `${root}.>`;
    this.scratchSubject = `${root}.scratch`;
    this.unusedSubject = `${root}.unused`;
    this.highWaterStreamName = `SHARDLING-HIGH-WATER_${cluster}`;
    this.highWaterSubject = `shardling-high-water.${cluster}`;
    this.keyPrefix = `${root}.k.`;
    this.chunkPrefix = `${root}.p.`;
    this.changePrefix = `shardling-changed.${cluster}.`;
    this.republishMapping = { src: `${this.keyPrefix}>`, dest: `${this.changePrefix}>` };
  }

  getKeySubject(key: string): string {
    return this.keyPrefix + encodeKey(key);
  }

  getPrefixFilter(prefix: string): string {
    return `${this.getKeySubject(prefix)}>`;
  }

  getChangeSubject(key: string): string {
    return this.changePrefix + encodeKey(key);
  }

  getChunkSubject(keySubject: string, valueId: string, index: number | "*"): string {
    return `${this.chunkPrefix}${hash("sha256", keySubject, "base64url")}.${valueId}.${index}`;
  }

  /** The inverse of `getKeySubject`. */
  parseKey(keySubject: string): string {
    return keySubject.slice(this.keyPrefix.length).split(".").map(decodeToken).join("/");
  }
}

/** The result has at most twice the key's length, which keeps a request within the server's default 4 KiB control line. */
function encodeKey(key: string): string {
  if (PLAIN_KEY_PATTERN.test(key)) return key.replaceAll("/", ".");
  return key.split("/").map(encodeToken).join(".");
}

/** Encodes any text as 1 token of a subject. */
export function encodeToken(text: string): string {
  return /^[\w-]*$/.test(text) ? text : BASE64_TOKEN_PREFIX + Buffer.from(text).toString("base64url");
}

function decodeToken(token: string): string {
  return token.startsWith(BASE64_TOKEN_PREFIX) ? Buffer.from(token.slice(1), "base64url").toString() : token;
}
