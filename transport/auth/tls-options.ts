// Separate from tls.ts, so that the public types do not depend on @types/node.

/** `ca`, `cert` and `key` are each PEM text or the path of a PEM file. A file may be replaced without a restart. */
export interface TlsOptions {
  /** The CA certificates that servers are verified against. Default: the CAs that Node.js trusts. */
  ca?: string | undefined;
  /** This process's certificate chain. It requires `key`. */
  cert?: string | undefined;
  /** The private key of `cert`. */
  key?: string | undefined;
  /** The name that servers' certificates must match. Default: the host being connected to. */
  serverName?: string | undefined;
}
