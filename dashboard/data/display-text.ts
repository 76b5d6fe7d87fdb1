import type { AdminError } from "./admin-client.ts";

export const formatClockTime = (time: number | string) => new Date(time).toLocaleTimeString("en-GB");

/** Such as "2027-01-08 12:30:00 GMT+1", in the browser's time zone. The Swedish locale gives the order of ISO 8601. */
export const formatDateTime = (time: number | string) =>
  new Date(time).toLocaleString("sv", { timeZoneName: "shortOffset" });

export const formatSentence = (text: string) => `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;

/** Returns JSON on 1 line, with the spaces at which it can wrap. */
export const formatInlineJson = (value: unknown) =>
  JSON.stringify(value ?? null, null, 1).replace(/\n */g, " ");

/** `unknownOutcomeText` follows the message unless the operation is known to have had no effect. */
export const formatFailure = ({ message, applied }: AdminError, unknownOutcomeText: string) =>
  `${formatSentence(message)} ${applied === "no" ? "Nothing has changed." : unknownOutcomeText}`;
