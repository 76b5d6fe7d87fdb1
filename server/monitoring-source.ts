export interface MetricSample {
  value: number;
  labels?: Record<string, string | number | undefined>;
  /** Default: the family's name. */
  metricName?: string;
}

export interface MetricFamily {
  name: string;
  help: string;
  type: string;
  values: MetricSample[];
}

/** What an HTTP address reports at /readyz and /metrics. */
export interface MonitoringSource {
  isReady(): boolean | Promise<boolean>;
  collectMetrics(): Promise<MetricFamily[]>;
}

/** Lets several servers, each in its own process, be monitored through 1 HTTP address. */
export interface MonitoringDelegate {
  /** Receives the source of this server alone. */
  attach(source: MonitoringSource): void;
  /** What this server reports at the address. Undefined if another process listens there instead. */
  groupSource: MonitoringSource | undefined;
}
