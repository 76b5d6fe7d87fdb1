import { Queue } from "../../../core/collections/queue.ts";
import { MemoryNetwork, type MemoryStream, type Pipe } from "../../../testing/memory-network.ts";
import type { SimulatedProcess } from "./simulated-process.ts";
import type { TimingModel } from "./timing-model.ts";

/** Defers deliveries while at least one fault blocks it. */
class DeliveryGate {
  private blockCount = 0;
  private readonly deferredRetries: (() => void)[] = [];

  /** Returns a function that removes this block. */
  block(): () => void {
    this.blockCount++;
    let isRemoved = false;
    return () => {
      if (isRemoved) return;
      isRemoved = true;
      if (--this.blockCount === 0) for (const retry of this.deferredRetries.splice(0)) retry();
    };
  }

  /** If the gate is blocked, returns true and calls `retry` once it is unblocked. */
  deferIfBlocked(retry: () => void): boolean {
    if (this.blockCount > 0) this.deferredRetries.push(retry);
    return this.blockCount > 0;
  }
}

/** A memory network with fault injection. As with TCP, a partition delays messages and only a reset loses them. */
export class SimulatedNetwork {
  readonly memory = new MemoryNetwork((fromHost, toHost) => this.createPipe(fromHost, toHost));
  /** The most recently started process on each host, alive or dead. */
  readonly processesByHost = new Map<string, SimulatedProcess>();
  private readonly gatesByRoute = new Map<string, DeliveryGate>();
  private readonly gatesByPipe = new WeakMap<Pipe, DeliveryGate>();
  private readonly timing: TimingModel;

  constructor(timing: TimingModel) {
    this.timing = timing;
  }

  /** Partitions one direction. Returns a function that heals the partition. */
  blockRoute(fromHost: string, toHost: string): () => void {
    return this.getRouteGate(fromHost, toHost).block();
  }

  /** Delays what this end of a stream writes, even after a reset. Returns a function that delivers it. */
  stallStream(stream: MemoryStream): () => void {
    return this.gatesByPipe.get(stream.outboundPipe)!.block();
  }

  /** Returns the ends that `host` holds of its open streams to `peerHost`. */
  findStreams(host: string, peerHost: string): MemoryStream[] {
    const { hostByStream } = this.memory;
    return [...hostByStream.keys()].filter(
      (stream) => hostByStream.get(stream) === host && hostByStream.get(stream.peer) === peerHost,
    );
  }

  /** Refuses new connections to `address`. Returns a function that accepts them again. */
  refuseConnections(address: string): () => void {
    const { servicesByAddress } = this.memory;
    const services = servicesByAddress.get(address)!;
    servicesByAddress.delete(address);
    return () => servicesByAddress.set(address, services);
  }

  /** Closes the streams and listeners of `host`, as the kernel does when a process exits. */
  closeSockets(host: string): void {
    for (const [stream, streamHost] of this.memory.hostByStream) if (streamHost === host) stream.close();
    for (const address of this.memory.servicesByAddress.keys()) {
      if (address.startsWith(`${host}:`)) this.memory.servicesByAddress.delete(address);
    }
  }

  private getRouteGate(fromHost: string, toHost: string): DeliveryGate {
    return this.gatesByRoute.getOrInsertComputed(`${fromHost}>${toHost}`, () => new DeliveryGate());
  }

  /** Each delivery takes the oldest message, so random latencies do not reorder a stream. */
  private createPipe(fromHost: string, toHost: string): Pipe {
    const routeGate = this.getRouteGate(fromHost, toHost);
    const pipeGate = new DeliveryGate();
    const inFlight = new Queue<() => void>();
    const scheduleDelivery = () => this.timing.scheduleDelivery(fromHost, toHost, deliverOldest);
    const deliverOldest = () => {
      if (routeGate.deferIfBlocked(scheduleDelivery) || pipeGate.deferIfBlocked(scheduleDelivery)) return;
      const deliver = inFlight.shift()!;
      const process = this.processesByHost.get(toHost);
      // If the process is dead, the kernel handles the message.
      if (process?.isAlive) process.dispatchEvent(deliver);
      else deliver();
    };
    const pipe: Pipe = (deliver) => {
      inFlight.push(deliver);
      scheduleDelivery();
    };
    this.gatesByPipe.set(pipe, pipeGate);
    return pipe;
  }
}
