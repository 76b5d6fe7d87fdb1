import type { Fault } from "./fault.ts";
import { partitionOneWay, resetStreams } from "./network-faults.ts";
import {
  crashAllNodes,
  crashOneServer,
  pauseAnyProcess,
  pauseNode,
  powerOffServer,
  skewWallClock,
} from "./process-faults.ts";
import {
  crashDuringWrite,
  createStoreFault,
  delayRequest,
  delayResponse,
  dropRequest,
  dropResponse,
  dropWatchNotifications,
  selectOneServer,
  selectRandomWrites,
  serveStaleReads,
  startSplitBrain,
  startStoreOutage,
} from "./store-faults.ts";

/** Every fault that a run can inject. Changing the entries or their order changes the run of each seed. */
export const FAULTS: Record<string, Fault> = {
  "store outage": startStoreOutage,
  crash: crashOneServer,
  "crash of every node": crashAllNodes,
  "power failure": powerOffServer,
  "process pause": pauseAnyProcess,
  "node pause": pauseNode,
  "one-way partition": partitionOneWay,
  "stream reset": resetStreams,
  "split brain": startSplitBrain,
  "crash during a write": crashDuringWrite,
  "dropped store requests": createStoreFault(selectOneServer, dropRequest),
  "delayed store requests": createStoreFault(selectOneServer, delayRequest),
  "dropped store responses": createStoreFault(selectOneServer, dropResponse),
  "delayed store responses": createStoreFault(selectOneServer, delayResponse),
  "delayed writes": createStoreFault(selectRandomWrites, delayRequest),
  "dropped write responses": createStoreFault(selectRandomWrites, dropResponse),
  "stale reads": serveStaleReads,
  "dropped watch notifications": dropWatchNotifications,
  "clock skew": skewWallClock,
};
