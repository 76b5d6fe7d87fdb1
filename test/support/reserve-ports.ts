import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer } from "node:net";

/** Binds the UDP port of the same number until this process exits, as a lock against other callers of this function. */
async function tryReservePort(port: number): Promise<boolean> {
  const lockSocket = createSocket("udp4").unref();
  const probeServer = createServer();
  try {
    await once(lockSocket.bind(port, "127.0.0.1"), "listening");
    await once(probeServer.listen(port, "127.0.0.1"), "listening");
    return true;
  } catch (error) {
    lockSocket.close();
    if ((error as NodeJS.ErrnoException).code !== "EADDRINUSE") throw error;
    return false;
  } finally {
    await new Promise((resolve) => probeServer.close(resolve));
  }
}

/**
 * Returns ports below the ephemeral range, so that no outgoing connection or listener on port 0 takes one before
 * the server starts, or while it is down.
 */
export async function reservePorts(count: number): Promise<number[]> {
  const ports: number[] = [];
  while (ports.length < count) {
    const port = 10_000 + Math.floor(Math.random() * 20_000);
    if (await tryReservePort(port)) ports.push(port);
  }
  return ports;
}
