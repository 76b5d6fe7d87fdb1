import { formatInteger } from "../harness/report.ts";
import { getMedianValue, type SetupResult } from "./results.ts";
import { DEFAULT_KEY_COUNT, formatSetupName } from "./setups.ts";

const WIDTH = 720;
const BAR_START_X = 290;
const MAX_BAR_LENGTH = 345;
const ROW_HEIGHT = 22;
/** Mid-range colors, which are legible on both light and dark pages. */
const COLORS = { text: "#737c87", shardling: "#2f81f7", peer: "#9aa4af" };
const TITLES = { volatile: "Volatile calls per second", durable: "Durable calls per second" };

function renderBar(result: SetupResult, maxRate: number): string {
  const { setup } = result;
  const rate = getMedianValue(result, "uniform");
  const length = Math.max(1, Math.round((rate / maxRate) * MAX_BAR_LENGTH));
  const isShardling = setup.kind === "shardling";
  const keyCount = setup.keyCount ?? DEFAULT_KEY_COUNT;
  const notes = [
    setup.kind === "rpc" && "no entities",
    keyCount < DEFAULT_KEY_COUNT && `${formatInteger(keyCount)} keys`,
  ].filter(Boolean);
  const style = isShardling ? ` fill="${COLORS.shardling}" font-weight="600"` : "";
  return (
    `<text x="${BAR_START_X - 10}" text-anchor="end"${style}>${formatSetupName(setup)}</text>` +
    `<rect x="${BAR_START_X}" y="-12" width="${length}" height="15" rx="2" fill="${isShardling ? COLORS.shardling : COLORS.peer}"/>` +
    `<text x="${BAR_START_X + length + 6}"${style}>${formatInteger(rate)}${notes.map((note) => ` (${note})`).join("")}</text>`
  );
}

/** Renders an SVG with 1 panel per `state`, fastest setup first. Each panel has its own scale. */
export function renderChart(results: SetupResult[]): string {
  const rows = Object.entries(TITLES).flatMap(([state, title]) => {
    const sortedResults = results
      .filter(({ setup, runs }) => setup.state === state && runs.uniform)
      .sort((a, b) => getMedianValue(b, "uniform") - getMedianValue(a, "uniform"));
    if (sortedResults.length === 0) return [];
    const heading = `<text x="${BAR_START_X}" font-size="15" font-weight="600">${title}</text>`;
    return [
      heading,
      ...sortedResults.map((result) => renderBar(result, getMedianValue(sortedResults[0]!, "uniform"))),
      "",
    ];
  });
  const height = rows.length * ROW_HEIGHT;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}" role="img" font-family="system-ui, sans-serif" font-size="13" fill="${COLORS.text}">`,
    "<title>Calls per second, Shardling and its peers</title>",
    ...rows.flatMap((row, index) =>
      row ? `<g transform="translate(0 ${(index + 1) * ROW_HEIGHT - 4})">${row}</g>` : [],
    ),
    "</svg>\n",
  ].join("\n");
}
