import { isIP } from "node:net";
import { checkServerIdentity } from "node:tls";
import { type ChannelOptions, Client, credentials as grpcCredentials, Metadata } from "@grpc/grpc-js";
import { checkKnownOptions } from "../../core/validate-options.ts";
import { parseAddress, stripIpv6Brackets } from "../address.ts";
import { type ClientCredentials, getAuthorizationHeader } from "../auth/client-credentials.ts";
import { createValidatedSecureContext, type PemSet, readPemSet, TLS_OPTION_NAMES } from "../auth/tls.ts";

const CHANNEL_OPTIONS: ChannelOptions = {
  "grpc.max_receive_message_length": 32 * 1024 * 1024,
  // A transparent retry would duplicate a call without setting its `resent` field.
  "grpc.enable_retries": 0,
  // Even without retries, a message that fits this buffer is reported as written at once, which defeats batching.
  "grpc.per_rpc_retry_buffer_size": 0,
  "grpc.enable_channelz": 0,
  "grpc.enable_http_proxy": 0,
  "grpc.use_local_subchannel_pool": 1,
  "grpc.service_config_disable_resolution": 1,
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 1000,
  "grpc.dns_min_time_between_resolutions_ms": 1000,
  "grpc.keepalive_time_ms": 5000,
  // Above a node's default `blockTimeoutMs`, since a node answers no ping while a handler blocks it.
  "grpc.keepalive_timeout_ms": 9000,
  "grpc.keepalive_permit_without_calls": 1,
  "grpc-node.flow_control_window": 4 * 1024 * 1024,
};

/** Reuses 1 grpc-js client for all RPCs to `address` until the certificates change, because creating clients leaks memory. */
export class GrpcChannel {
  readonly address: string;
  private readonly authority: string;
  private readonly host: string;
  readonly #credentials: ClientCredentials;
  #current: { client: Client; pemsJson: string } | undefined;

  /** If `address` was resolved from a host name, `authority` has that name, and the certificate must match it. */
  constructor(address: string, credentials: ClientCredentials, authority = address) {
    this.address = address;
    this.authority = authority;
    this.host = stripIpv6Brackets(parseAddress(authority).host);
    this.#credentials = credentials;
  }

  /** Returns the client and metadata for the next RPC. Throws if the credentials are invalid. */
  prepareCall(): { client: Client; metadata: Metadata } {
    const metadata = new Metadata();
    const authorizationHeader = getAuthorizationHeader(this.#credentials, this.authority);
    if (authorizationHeader !== undefined) metadata.set("authorization", authorizationHeader);
    try {
      this.refreshClient();
    } catch (error) {
      // A certificate and its key are not replaced atomically, so the previous client stays in use.
      if (!this.#current) throw error;
    }
    return { client: this.#current!.client, metadata };
  }

  close(): void {
    this.#current?.client.close();
  }

  private refreshClient(): void {
    const tls = this.#credentials.tls === true ? {} : this.#credentials.tls || undefined;
    if (tls) checkKnownOptions(tls, TLS_OPTION_NAMES, "tls option");
    const pems = tls && readPemSet(tls);
    const pemsJson = JSON.stringify(pems ?? null);
    if (pemsJson === this.#current?.pemsJson) return;
    const client = this.createClient(pems, tls?.serverName ?? this.host);
    this.close();
    this.#current = { client, pemsJson };
  }

  private createClient(pems: PemSet | undefined, serverName: string): Client {
    // The scheme is explicit, or a host named "unix" would be parsed as one.
    const target = `dns:${this.address}`;
    const options = { ...CHANNEL_OPTIONS, "grpc.default_authority": this.authority };
    if (!pems) return new Client(target, grpcCredentials.createInsecure(), options);
    const channelCredentials = grpcCredentials.createFromSecureContext(createValidatedSecureContext(pems), {
      checkServerIdentity: (_hostname, certificate) => checkServerIdentity(serverName, certificate),
    });
    // grpc-js always sends SNI, which must not be an IP address.
    const sniName = isIP(serverName) ? "shardling.invalid" : serverName;
    return new Client(target, channelCredentials, {
      ...options,
      "grpc.ssl_target_name_override": sniName,
    });
  }
}
