/** Switches the terminal to its alternate screen until the process exits. q or Ctrl-C exits it. */
const ENTER_SCREEN = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE_SCREEN = "\x1b[?7h\x1b[?25h\x1b[?1049l";
const [CURSOR_HOME, CLEAR_LINE, CLEAR_BELOW] = ["\x1b[H", "\x1b[2K", "\x1b[J"];

export function openAlternateScreen(): { getHeight(): number; draw(lines: string[]): void } {
  const { stdin, stdout } = process;
  const exitProcess = () => process.exit(0);
  process
    .on("exit", () => stdout.write(LEAVE_SCREEN))
    .on("SIGINT", exitProcess)
    .on("SIGTERM", exitProcess);
  if (stdin.isTTY) {
    stdin
      .setRawMode(true)
      .on("data", (keys) => (keys.includes("q") || keys.includes("\x03")) && exitProcess());
  }
  // The alternate screen, with no cursor and no wrapping.
  stdout.write(ENTER_SCREEN);
  const getHeight = () => stdout.rows || 24;
  return {
    getHeight,
    draw(lines) {
      const visibleLines = lines.slice(0, getHeight()).map((line) => CLEAR_LINE + line);
      stdout.write(CURSOR_HOME + visibleLines.join("\n") + CLEAR_BELOW);
    },
  };
}
