/** The views for when the page has no current cluster state to show. */
import { useEffect, useRef } from "preact/hooks";
import { type AdminError, tokenStorage } from "../data/admin-client.ts";
import { formatDateTime, formatSentence } from "../data/display-text.ts";
import type { Finding } from "../data/subjects.ts";

export function SignInForm({ error, onSignIn }: { error: AdminError; onSignIn: (token: string) => void }) {
  const inputRef = useRef<HTMLInputElement>(null);
  useEffect(() => inputRef.current!.focus(), []);
  const onSubmit = (event: SubmitEvent) => {
    event.preventDefault();
    onSignIn(inputRef.current!.value.trim());
  };
  return (
    <form class="panel notice" onSubmit={onSubmit}>
      <h2>Sign in</h2>
      <p>
        This cluster requires a token with the <code>admin</code> permission. The token is stored in this tab
        only.
      </p>
      <label>
        Token
        <input
          name="token"
          type="password"
          required
          pattern="\s*[!-~]+\s*"
          autocomplete="off"
          ref={inputRef}
        />
      </label>
      {(tokenStorage.get() || error.code === "forbidden") && (
        <p role="alert" class="error">
          {formatSentence(error.message)}
        </p>
      )}
      <button class="primary">Sign in</button>
    </form>
  );
}

export function DisconnectedBanner({
  error,
  lastPollAtMs,
}: {
  error: AdminError;
  lastPollAtMs: number | undefined;
}) {
  return (
    <p role="alert" class="banner">
      <strong>{formatSentence(error.message)}</strong>{" "}
      {lastPollAtMs !== undefined && `Showing data from ${formatDateTime(lastPollAtMs)}. `}
      This page retries automatically. Every other router shows the same cluster.
    </p>
  );
}

export function StoreOutageBanner({ finding }: { finding: Finding }) {
  return (
    <p role="alert" class="banner">
      <strong>{formatSentence(finding.cause)}</strong> {finding.remedy}
    </p>
  );
}

export function NoNodesNotice() {
  return (
    <section class="panel notice">
      <h2>No node is running</h2>
      <p>The router is running, but no node can serve calls. Start a node on the same store:</p>
      <pre>shardling node ./entities.ts --store URL</pre>
      <p class="muted">The node appears here when it joins.</p>
    </section>
  );
}
