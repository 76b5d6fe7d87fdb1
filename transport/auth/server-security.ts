/** The tokens and TLS certificates of a router or node, for gRPC and HTTP. Their files are reloaded without a restart. */
import type { TlsOptions as NodeTlsOptions } from "node:tls";
import { getErrorMessage, ShardlingError, throwInvalidInput } from "../../core/errors.ts";
import { isLoopback } from "../../core/loopback.ts";
import { PeriodicTask } from "../../core/periodic-task.ts";
import type { Log, Runtime } from "../../core/runtime.ts";
import { checkKnownOptions } from "../../core/validate-options.ts";
import { parseAddress } from "../address.ts";
import type { Peer, Permission } from "../network.ts";
import type { ClientCredentials } from "./client-credentials.ts";
import { readSecretFile } from "./secret-file.ts";
import type { TlsOptions } from "./tls-options.ts";
import { createValidatedSecureContext, type PemSet, readPemSet, TLS_OPTION_NAMES } from "./tls.ts";
import { ALL_PERMISSIONS, TokenList } from "./tokens.ts";

const RELOAD_INTERVAL_MS = 1000;

export interface ServerTlsOptions extends TlsOptions {
  /** Enables mutual TLS: every client must present a certificate signed by one of these CAs. PEM text or a file path. */
  clientCa?: string | undefined;
}

export interface SecurityOptions {
  /** The accepted tokens, as lines of `PERMISSIONS TOKEN [NAME]`. Without tokens, every client has every permission. */
  tokens?: string | undefined;
  /** The path of a file in the format of `tokens`. It is reloaded when it changes. */
  tokensFile?: string | undefined;
  /** `cert` and `key` enable TLS, both for listening and for connections to nodes. */
  tls?: ServerTlsOptions | undefined;
  /**
   * Allows listening on a non-loopback address without TLS or without credentials, and sending store credentials
   * without TLS. Any tokens and certificates that are configured still apply.
   */
  insecure?: boolean | undefined;
}

export class ServerSecurity {
  readonly #options: SecurityOptions;
  #tokensText: string | undefined;
  #tokens: TokenList | undefined;
  #pemsJson: string | undefined;
  /** Its `ca` is the `clientCa` option. */
  #listenerPems: PemSet | undefined;
  private readonly changeListeners = new Set<() => void>();

  constructor(options: SecurityOptions = {}) {
    const { tokens, tokensFile, tls } = (this.#options = options);
    if (tokens !== undefined && tokensFile !== undefined)
      throwInvalidInput("set tokens or tokensFile, not both");
    if (tls) checkKnownOptions(tls, [...TLS_OPTION_NAMES, "clientCa"], "tls option");
    if (tls && tls.cert === undefined)
      throwInvalidInput("a server needs a certificate and a key for TLS; tls.cert is missing");
    this.loadTokens();
    this.loadPems();
  }

  /** The options for `tls.createServer` and `setSecureContext`, or undefined without TLS. */
  get hasTokens(): boolean {
    return this.#tokens !== undefined;
  }

  get serverTls(): NodeTlsOptions | undefined {
    return this.#listenerPems && { ...this.#listenerPems, requestCert: this.#listenerPems.ca !== undefined };
  }

  /** The credentials with which this server connects to nodes. */
  get clientCredentials(): ClientCredentials {
    const { tls, insecure } = this.#options;
    return {
      token: this.#tokens && (() => this.#tokens!.getPeerToken()),
      tls: tls && { ca: tls.ca, cert: tls.cert, key: tls.key, serverName: tls.serverName },
      insecure,
    };
  }

  /** Throws if `address` is not loopback and TLS or credentials are missing, unless `insecure` is set. */
  checkListenAddress(address: string): void {
    if (isLoopback(parseAddress(address).host) || this.#options.insecure === true) return;
    const missing: string[] = [];
    if (!this.#listenerPems) missing.push("TLS (--tls-cert and --tls-key)");
    if (!this.#tokens && !this.#listenerPems?.ca)
      missing.push("credentials (--tokens-file or --tls-client-ca)");
    if (missing.length === 0) return;
    throwInvalidInput(
      `${address} is not a loopback address, so it needs ${missing.join(" and ")}; on a trusted network, pass --insecure`,
    );
  }

  /** Throws `unauthenticated` or `forbidden` unless the token in `authorizationHeader` has one of `acceptedPermissions`. */
  authorize(
    authorizationHeader: string | undefined,
    remoteAddress: string | undefined,
    acceptedPermissions: readonly Permission[],
  ): Peer {
    const ip = remoteAddress?.replace(/^::ffff:/, "") ?? "";
    if (!this.#tokens) return { ip, permissions: ALL_PERMISSIONS };
    const token = /^Bearer +(\S+)$/i.exec(authorizationHeader ?? "")?.[1];
    if (token === undefined)
      throw new ShardlingError("unauthenticated", 'a token is required, as "authorization: Bearer TOKEN"');
    const grant = this.#tokens.findGrant(token);
    if (!grant) throw new ShardlingError("unauthenticated", "the token is not accepted");
    if (acceptedPermissions.some((permission) => grant.permissions.includes(permission)))
      return { ip, ...grant };
    throw new ShardlingError(
      "forbidden",
      `this request requires the ${acceptedPermissions.join(" or ")} permission, and the token has only ${grant.permissions.join(" and ")}`,
    );
  }

  /**
   * Calls `listener` after the tokens or certificates change, and returns a function that removes it. The owner of an
   * open stream must then call `authorize` again.
   */
  onChange(listener: () => void): () => void {
    this.changeListeners.add(listener);
    return () => this.changeListeners.delete(listener);
  }

  /** Polls the files, because Kubernetes updates a secret by swapping a symlink. An invalid file changes nothing. */
  startReloading(runtime: Runtime, log: Log): Pick<PeriodicTask, "stop"> {
    const lastErrors = new Map<string, string>();
    const reloadSecret = (name: string, load: () => boolean) => {
      try {
        const hasChanged = load();
        lastErrors.delete(name);
        if (!hasChanged) return;
      } catch (thrown) {
        const error = getErrorMessage(thrown);
        if (lastErrors.get(name) !== error) log.error({ error }, `reload failed; keeping the old ${name}`);
        return void lastErrors.set(name, error);
      }
      for (const listener of this.changeListeners) listener();
      log.info({}, `reloaded the ${name}`);
    };
    return new PeriodicTask(
      runtime,
      RELOAD_INTERVAL_MS,
      () => {
        reloadSecret("tokens", () => this.loadTokens());
        reloadSecret("certificates", () => this.loadPems());
      },
      (error) => log.error({ error: getErrorMessage(error) }, "could not apply new credentials"),
    );
  }

  /** Returns whether the tokens changed. */
  private loadTokens(): boolean {
    const { tokens, tokensFile } = this.#options;
    const text = tokensFile === undefined ? tokens : readSecretFile(tokensFile, "tokens");
    if (text === undefined || text === this.#tokensText) return false;
    this.#tokens = new TokenList(text);
    this.#tokensText = text;
    return true;
  }

  /** Returns whether a certificate or key changed. */
  private loadPems(): boolean {
    const { tls } = this.#options;
    if (!tls) return false;
    const listenerPems = readPemSet({ ...tls, ca: tls.clientCa });
    const dialerPems = readPemSet(tls);
    const pemsJson = JSON.stringify([listenerPems, dialerPems]);
    if (pemsJson === this.#pemsJson) return false;
    createValidatedSecureContext(listenerPems);
    createValidatedSecureContext(dialerPems);
    this.#listenerPems = listenerPems;
    this.#pemsJson = pemsJson;
    return true;
  }
}
