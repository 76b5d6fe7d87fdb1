/** An in-memory `Network`, for the test cluster and the simulation. */
import { ShardlingError } from "../core/errors.ts";
import { parseAddress } from "../transport/address.ts";
import type { MessageListener, MessageStream, Network, Services } from "../transport/network.ts";

/** 1 direction of a stream. It calls each `deliver` asynchronously, and in FIFO order. */
export type Pipe = (deliver: () => void) => void;

/** One end of a stream. */
export class MemoryStream implements MessageStream {
  readonly outboundPipe: Pipe;
  listener: MessageListener | undefined;
  peer!: MemoryStream;
  isClosed = false;
  /** From this host to itself, for asynchronous callbacks. */
  private readonly loopbackPipe: Pipe;
  private readonly onClosed: () => void;
  /** The deliveries that arrived during a pause. Undefined while not paused. */
  private receiveBuffer: (() => void)[] | undefined;

  constructor(outboundPipe: Pipe, loopbackPipe: Pipe, onClosed: () => void) {
    this.outboundPipe = outboundPipe;
    this.loopbackPipe = loopbackPipe;
    this.onClosed = onClosed;
  }

  write(message: Uint8Array, onWritten: () => void): void {
    if (this.isClosed) return;
    const { peer } = this;
    this.outboundPipe(() => peer.receive(() => peer.listener?.onMessage(message)));
    this.loopbackPipe(onWritten);
  }

  pause(): void {
    this.receiveBuffer ??= [];
  }

  resume(): void {
    const { receiveBuffer = [] } = this;
    this.loopbackPipe(() => {
      if (this.receiveBuffer === receiveBuffer) this.receiveBuffer = undefined;
      for (const deliver of receiveBuffer.splice(0)) this.receive(deliver);
    });
  }

  close(): void {
    this.listener = undefined;
    this.disconnect("the peer closed the stream");
  }

  /** Fails the stream at this end. The peer is notified after it has received all earlier messages. */
  reset(reason: string): void {
    const { listener } = this;
    this.listener = undefined;
    this.loopbackPipe(() => listener?.onClose(reason));
    this.disconnect(reason);
  }

  private disconnect(reason: string): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.onClosed();
    const { peer } = this;
    this.outboundPipe(() => peer.receive(() => peer.reset(reason)));
  }

  private receive(deliver: () => void): void {
    if (this.isClosed) return;
    if (this.receiveBuffer) this.receiveBuffer.push(deliver);
    else deliver();
  }
}

/** Connects any number of named hosts within 1 process. */
export class MemoryNetwork {
  /** Every open stream end, and the host that owns it. */
  readonly hostByStream = new Map<MemoryStream, string>();
  readonly servicesByAddress = new Map<string, Services>();
  private readonly createPipe: (fromHost: string, toHost: string) => Pipe;
  private lastPort = 0;

  /** The pipes that `createPipe` returns determine the latency. */
  constructor(createPipe: (fromHost: string, toHost: string) => Pipe) {
    this.createPipe = createPipe;
  }

  /** Returns the `Network` of processes on `host`. */
  createHostNetwork(host: string): Network {
    return {
      dial: (address) => ({ open: (listener) => this.connect(host, address, listener), close() {} }),
      listen: async (requestedAddress, services) => {
        const address = `${host}:${parseAddress(requestedAddress).port || ++this.lastPort}`;
        if (this.servicesByAddress.has(address))
          throw new ShardlingError("unavailable", `${address} is in use`);
        this.servicesByAddress.set(address, services);
        return { address, close: async () => void this.servicesByAddress.delete(address) };
      },
    };
  }

  private connect(clientHost: string, address: string, listener: MessageListener): MessageStream {
    const serverHost = parseAddress(address).host;
    const clientStream = this.createStream(clientHost, serverHost);
    const serverStream = this.createStream(serverHost, clientHost);
    clientStream.peer = serverStream;
    serverStream.peer = clientStream;
    clientStream.listener = listener;
    clientStream.outboundPipe(() => {
      if (serverStream.isClosed) return;
      const services = this.servicesByAddress.get(address);
      if (services) serverStream.listener = services.acceptStream(serverStream);
      else serverStream.reset("the connection was refused");
    });
    return clientStream;
  }

  private createStream(host: string, peerHost: string): MemoryStream {
    const stream: MemoryStream = new MemoryStream(
      this.createPipe(host, peerHost),
      this.createPipe(host, host),
      () => this.hostByStream.delete(stream),
    );
    this.hostByStream.set(stream, host);
    return stream;
  }
}
