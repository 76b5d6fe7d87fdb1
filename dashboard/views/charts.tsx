import { useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { formatNumber, formatRatio } from "../../core/format.ts";
import { formatClockTime, formatDateTime } from "../data/display-text.ts";
import type { Snapshot } from "../data/snapshot.ts";
import { ANNOTATIONS, type MetricName, type TimelineSample } from "../data/timeline.ts";

const MIN_X_RANGE_SECONDS = 60;
const DARK_MODE_QUERY = matchMedia("(prefers-color-scheme: dark)");

interface ChartConfig {
  title: string;
  /** The second series is dashed. */
  series: [metric: MetricName, label: string][];
  minYRange: [number, number];
  formatValue: (value: number) => string;
}

const CHART_CONFIGS: ChartConfig[] = [
  {
    title: "Throughput",
    series: [
      ["calls", "calls/s"],
      ["shed", "shed/s"],
    ],
    minYRange: [0, 10],
    formatValue: formatNumber,
  },
  {
    title: "Latency, worst node",
    series: [
      ["waitMs", "wait p99"],
      ["storeMs", "store"],
    ],
    minYRange: [0, 5],
    formatValue: (ms) => `${formatNumber(ms)} ms`,
  },
  {
    title: "Imbalance",
    series: [["imbalance", "busiest node / fair share"]],
    minYRange: [1, 2],
    formatValue: formatRatio,
  },
];

/** Call it on each redraw, so that the chart follows a change of theme. */
const getThemeColor = (name: string) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

function drawAnnotations(plot: uPlot, timeline: TimelineSample[]): void {
  const { ctx, bbox } = plot;
  const fontSize = 11 * devicePixelRatio;
  ctx.save();
  ctx.font = `${fontSize}px system-ui`;
  ctx.textAlign = "center";
  ctx.textBaseline = "bottom";
  for (const { atMs, annotations } of timeline) {
    annotations.forEach((kind, index) => {
      const x = plot.valToPos(atMs / 1000, "x", true);
      ctx.fillStyle = getThemeColor("faint");
      ctx.fillRect(x, bbox.top, 1, bbox.height);
      ctx.fillStyle = getThemeColor(kind === "herd" ? "hot" : "text");
      ctx.fillText(ANNOTATIONS[kind].symbol, x, bbox.top + index * fontSize);
    });
  }
  ctx.restore();
}

function createPlotOptions({ series, minYRange }: ChartConfig, hooks: uPlot.Hooks.Arrays): uPlot.Options {
  const axisStyle = {
    stroke: () => getThemeColor("muted"),
    font: "11px system-ui",
    ticks: { show: false },
    gap: 4,
  };
  const compactFormat = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
  return {
    width: 0,
    height: 0,
    padding: [14, 8, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    scales: {
      x: {
        range: ({ data: [x] }) => [Math.min(x[0]!, x[x.length - 1]! - MIN_X_RANGE_SECONDS), x[x.length - 1]!],
      },
      y: { range: (_plot, _min, max) => [minYRange[0], Math.max(minYRange[1], 1.1 * max)] },
    },
    axes: [
      {
        ...axisStyle,
        size: 22,
        space: 60,
        incrs: [15, 30, 60, 120, 300],
        grid: { show: false },
        values: (_plot, ticks) => ticks.map((seconds) => formatClockTime(1000 * seconds)),
      },
      {
        ...axisStyle,
        size: 36,
        space: 24,
        grid: { stroke: () => getThemeColor("line"), width: 1 },
        values: (_plot, ticks) => ticks.map((value) => compactFormat.format(value)),
      },
    ],
    series: [
      {},
      ...series.map((_, index) => ({
        width: 1.75,
        points: { show: false },
        ...(index === 0
          ? { stroke: () => getThemeColor("accent"), fill: () => getThemeColor("accent-background") }
          : { stroke: () => getThemeColor("secondary"), dash: [5, 4] }),
      })),
    ],
    hooks,
  };
}

function Chart({ config, timeline }: { config: ChartConfig; timeline: TimelineSample[] }) {
  const containerRef = useRef<HTMLDivElement>(null);
  const plotRef = useRef<uPlot | null>(null);
  const timelineRef = useRef(timeline);
  // -1 selects the latest sample.
  const [cursorIndex, setCursorIndex] = useState(-1);
  useEffect(() => {
    const hooks: uPlot.Hooks.Arrays = {
      draw: [(self) => drawAnnotations(self, timelineRef.current)],
      setCursor: [(self) => setCursorIndex(self.cursor.idx ?? -1)],
    };
    const container = containerRef.current!;
    const plot = (plotRef.current = new uPlot(createPlotOptions(config, hooks), undefined, container));
    const resizePlot = () => plot.setSize({ width: container.clientWidth, height: container.clientHeight });
    const observer = new ResizeObserver(resizePlot);
    observer.observe(container);
    DARK_MODE_QUERY.addEventListener("change", resizePlot);
    return () => {
      DARK_MODE_QUERY.removeEventListener("change", resizePlot);
      observer.disconnect();
      plot.destroy();
    };
  }, [config]);
  useEffect(() => {
    timelineRef.current = timeline;
    plotRef.current!.setData([
      timeline.map((sample) => sample.atMs / 1000),
      ...config.series.map(([metric]) => timeline.map((sample) => sample[metric] ?? null)),
    ]);
  }, [config, timeline]);
  const sample = timeline.at(cursorIndex);
  return (
    <figure>
      <figcaption>
        <h2>{config.title}</h2>
        {config.series.map(([metric, label], index) => (
          <span class={index === 0 ? undefined : "secondary"}>
            <strong>{sample?.[metric] === undefined ? "-" : config.formatValue(sample[metric])}</strong>{" "}
            {label}
          </span>
        ))}
      </figcaption>
      <div class="plot" ref={containerRef} />
    </figure>
  );
}

export function Charts({ snapshot: { timeline } }: { snapshot: Snapshot }) {
  const startMs = timeline[0]!.atMs;
  return (
    <section class="panel charts" aria-label="Load history">
      {CHART_CONFIGS.map((config) => (
        <Chart config={config} timeline={timeline} />
      ))}
      <p class="caption">
        <span>
          Since <time dateTime={new Date(startMs).toISOString()}>{formatDateTime(startMs)}</time>
        </span>
        {Object.values(ANNOTATIONS).map(({ symbol, label }) => (
          <span>
            {symbol} {label}
          </span>
        ))}
      </p>
    </section>
  );
}
