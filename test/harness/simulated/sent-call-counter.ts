import { decodeFrame } from "../../../proto/frame-codec.ts";
import type { ServerEnvironment } from "../../../server/environment.ts";
import type { Dialer } from "../../../transport/network.ts";

/** Counts the calls, including retries, that clients write to each address. Pass `overrideEnvironment` to the cluster. */
export class SentCallCounter {
  private readonly countsByAddress = new Map<string, number>();

  readonly overrideEnvironment = ({ network }: ServerEnvironment, host: string) => {
    const dial = (address: string) => this.wrapDialer(network.dial(address), address);
    return host.startsWith("client") ? { network: { ...network, dial } } : undefined;
  };

  getCount(address: string): number {
    return this.countsByAddress.get(address) ?? 0;
  }

  reset(): void {
    this.countsByAddress.clear();
  }

  private wrapDialer(dialer: Dialer, address: string): Dialer {
    return {
      ...dialer,
      open: (listener) => {
        const stream = dialer.open(listener);
        const write = stream.write.bind(stream);
        stream.write = (frame, onWritten) => {
          this.countsByAddress.set(address, this.getCount(address) + decodeFrame(frame).calls.length);
          write(frame, onWritten);
        };
        return stream;
      },
    };
  }
}
