/** A small ext4 file system that a test can fill. Mounting it needs root on Linux. */
import { execFileSync, spawnSync } from "node:child_process";
import {
  chmodSync,
  closeSync,
  fstatSync,
  ftruncateSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  rmSync,
  statfsSync,
  writeSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export interface SmallDisk {
  /** The mount point. Every user may write to it. */
  directory: string;
  /** Allocates all free space to one file. */
  fill(): void;
  /** Truncates that file. */
  free(): void;
  /** Keeps the disk full until `task` settles, including space that other processes release, and then frees it. */
  keepFullDuring<Result>(task: () => Promise<Result>): Promise<Result>;
  /** Unmounts and deletes the image. Stop the processes that use it first. */
  remove(): void;
}

/** CI never skips: there, `mountSmallDisk` throws if it cannot mount. */
export const canMountDisk =
  process.env.CI === "true" || (process.platform === "linux" && process.getuid?.() === 0);

const REFILL_INTERVAL_MS = 50;
/** Allocated by `write`, because `fallocate` also needs blocks for its extents. */
const UNALLOCATED_BYTES = 4 * 2 ** 20;

const runCommand = (command: string, ...commandArguments: string[]) =>
  execFileSync(command, commandArguments, { stdio: "pipe" });

function isDiskFull(error: unknown): boolean {
  return (error as NodeJS.ErrnoException).code === "ENOSPC";
}

export function mountSmallDisk(sizeMb: number): SmallDisk {
  const parent = mkdtempSync(join(tmpdir(), "shardling-disk-"));
  const [image, directory] = [join(parent, "image"), join(parent, "mount")];
  mkdirSync(directory);
  runCommand("truncate", `--size=${sizeMb}M`, image);
  runCommand("mkfs.ext4", "-q", "-m", "0", "-b", "4096", image);
  runCommand("mount", "-o", "loop", image, directory);
  chmodSync(parent, 0o755);
  chmodSync(directory, 0o777);
  const fillerPath = join(directory, "filler");
  const filler = openSync(fillerPath, "a");
  const disk: SmallDisk = {
    directory,
    fill() {
      const { bavail, bsize } = statfsSync(directory);
      const length = bavail * bsize - UNALLOCATED_BYTES;
      // Only an optimization: if it fails, the writes below allocate the space.
      if (length > 0)
        spawnSync("fallocate", [`--offset=${fstatSync(filler).size}`, `--length=${length}`, fillerPath]);
      for (const chunkBytes of [2 ** 20, 4096]) {
        const chunk = Buffer.alloc(chunkBytes);
        try {
          for (;;) writeSync(filler, chunk);
        } catch (error) {
          if (!isDiskFull(error)) throw error;
        }
      }
    },
    free: () => ftruncateSync(filler),
    async keepFullDuring(task) {
      disk.fill();
      const refillTimer = setInterval(() => disk.fill(), REFILL_INTERVAL_MS);
      try {
        return await task();
      } finally {
        clearInterval(refillTimer);
        disk.free();
      }
    },
    remove() {
      process.off("exit", removeOnExit);
      closeSync(filler);
      runCommand("umount", "--lazy", directory);
      rmSync(parent, { recursive: true });
    },
  };
  const removeOnExit = () => disk.remove();
  process.on("exit", removeOnExit);
  return disk;
}
