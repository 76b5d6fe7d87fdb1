/** Usage: server.ts [UPSTREAM_ADDRESS]. Forwards every call to the upstream if there is one, or else counts in a Map. */
import { connectToCounter, serveCounter } from "./unary.ts";

const [upstreamAddress] = process.argv.slice(2);
const counts = new Map<string, number>();
serveCounter(
  upstreamAddress
    ? connectToCounter(upstreamAddress).add
    : ({ key, amount }) => counts.set(key, (counts.get(key) ?? 0) + amount).get(key),
);
