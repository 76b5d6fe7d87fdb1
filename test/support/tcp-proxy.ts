import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/** The direction that a blackhole affects: from the client, to the client, or both. */
export type Direction = "requests" | "replies" | "both";

/** A TCP proxy on loopback that injects network faults. */
export class TcpProxy {
  /** Undefined while the target is down, because the operating system may assign its port to another program. */
  targetPort: number | undefined;
  /** The latency of each direction. Lowering it while data is in transit reorders that data. */
  delayMs = 0;
  private fault: "disconnected" | Direction | undefined;
  private readonly sockets = new Set<Socket>();
  private bufferedDeliveries: (() => void)[] = [];
  private readonly server = createServer({ allowHalfOpen: true, noDelay: true }, (clientSocket) =>
    this.acceptConnection(clientSocket),
  );

  static async open(targetPort?: number): Promise<TcpProxy> {
    const proxy = new TcpProxy();
    proxy.targetPort = targetPort;
    await once(proxy.server.listen(0, "127.0.0.1"), "listening");
    return proxy;
  }

  get address(): string {
    return `127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  /** Closes every open connection, and each new one until `clearFault`. */
  disconnect(): void {
    this.fault = "disconnected";
    for (const socket of this.sockets) socket.destroy();
  }

  /** Buffers all data and closes until `clearFault`, which delivers them late, as TCP retransmission would. */
  blackhole(direction: Direction = "both"): void {
    this.fault = direction;
  }

  clearFault(): void {
    this.fault = undefined;
    for (const deliver of this.bufferedDeliveries.splice(0)) deliver();
  }

  close(): void {
    this.disconnect();
    this.server.close();
  }

  private acceptConnection(clientSocket: Socket): void {
    if (this.fault === "disconnected" || this.targetPort === undefined) return void clientSocket.destroy();
    const serverSocket = connect({
      host: "127.0.0.1",
      port: this.targetPort,
      allowHalfOpen: true,
      noDelay: true,
    });
    this.forwardStream(clientSocket, serverSocket, "requests");
    this.forwardStream(serverSocket, clientSocket, "replies");
  }

  private forwardStream(source: Socket, destination: Socket, direction: Direction): void {
    const scheduleDelivery = (deliver: () => void) => {
      if (this.delayMs > 0) setTimeout(deliverOrBuffer, this.delayMs, deliver);
      else deliverOrBuffer(deliver);
    };
    const deliverOrBuffer = (deliver: () => void) => {
      if (this.fault === direction || this.fault === "both") this.bufferedDeliveries.push(deliver);
      else deliver();
    };
    this.sockets.add(source);
    source.on("data", (bytes) => scheduleDelivery(() => destination.write(bytes)));
    source.on("end", () => scheduleDelivery(() => destination.end()));
    source.on("error", () => {});
    source.on("close", () => {
      this.sockets.delete(source);
      scheduleDelivery(() => destination.destroySoon());
    });
  }
}
