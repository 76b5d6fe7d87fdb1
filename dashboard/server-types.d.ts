/** The admin operations' types import server source files, which use the `performance` of Node.js. */
interface Performance {
  eventLoopUtilization(): { active: number };
}
