import { type ListenOptions, Server } from "node:net";
import { ServiceBroker, Transporters } from "moleculer";

const HOST = "127.0.0.1";

/** The TCP transporter listens on every interface and advertises the host's name, with no setting for either. */
class LoopbackTransporter extends Transporters.TCP {
  override getNodeAddress = () => HOST;

  override startTcpServer() {
    const originalListen = Object.getOwnPropertyDescriptor(Server.prototype, "listen")!;
    Server.prototype.listen = function (this: Server, options: ListenOptions, onListening: () => void) {
      Object.defineProperty(Server.prototype, "listen", originalListen);
      return this.listen({ ...options, host: HOST }, onListening);
    } as Server["listen"];
    return super.startTcpServer();
  }
}

export function createBroker(nodeID: "server" | "client", [serverPort, clientPort]: string[]): ServiceBroker {
  const urls = `${HOST}:${serverPort}/server,${HOST}:${clientPort}/client`;
  let requestCount = 0;
  return new ServiceBroker({
    nodeID,
    logger: false,
    transporter: new LoopbackTransporter({ udpDiscovery: false, urls }),
    internalMiddlewares: false,
    validator: false,
    uidGenerator: () => `${nodeID}-${requestCount++}`,
  });
}
