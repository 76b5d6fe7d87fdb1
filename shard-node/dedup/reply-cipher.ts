/**
 * The target of a send stores its reply, which may repeat the sender's data, and the sender keeps no list of its
 * targets. So the reply is encrypted with a key that only the sender's record holds, and that each attempt carries in
 * `call.caller`. A purge of the sender destroys the key.
 */
import { createCipheriv, hash } from "node:crypto";
import { splitCallerId } from "../../core/ids.ts";
import type { Call } from "../../proto/frames.ts";

/** No encoded value starts with it. */
const ENCRYPTED_PREFIX = "*";

/** In counter mode, decryption equals encryption. */
function applyCipher(data: Buffer, replyKey: string, sequence: number): Buffer {
  const digest = hash("sha256", `${replyKey}:${sequence}`, "buffer");
  return createCipheriv("aes-128-ctr", digest.subarray(0, 16), digest.subarray(16)).update(data);
}

export const isEncryptedReply = (text: string) => text.startsWith(ENCRYPTED_PREFIX);

/** A reply without any string, such as a count, identifies nobody once its sender's epoch is gone. */
export function encryptReply(text: string, { caller, sequence }: Call): string {
  const replyKey = text.includes('"') ? splitCallerId(caller).replyKey : undefined;
  if (replyKey === undefined) return text;
  return ENCRYPTED_PREFIX + applyCipher(Buffer.from(text), replyKey, sequence).toString("base64");
}

export function decryptReply(text: string, { caller, sequence }: Call): string {
  if (!isEncryptedReply(text)) return text;
  const data = Buffer.from(text.slice(ENCRYPTED_PREFIX.length), "base64");
  return applyCipher(data, splitCallerId(caller).replyKey ?? "", sequence).toString();
}
