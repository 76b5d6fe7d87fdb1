import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { readProjectFile } from "../e2e/deploy/project-files.ts";
import { createTempDirectory, REPOSITORY_ROOT } from "../support/subprocess.ts";
import { runProgram } from "./engine.ts";
import { findPromtool } from "./promtool.ts";

const promtool = findPromtool();

test.runIf(promtool)("Prometheus pages when every process is down, and not before", async () => {
  const { rules } = parse(readProjectFile("deploy/alerts.yml")).groups[0];
  const { labels, annotations } = rules.find(({ alert }) => alert === "NoRouter");
  const ruleTest = {
    rule_files: [join(REPOSITORY_ROOT, "deploy/alerts.yml")],
    evaluation_interval: "15s",
    tests: [
      {
        interval: "15s",
        // Prometheus marks a series as stale when its target's scrape fails.
        input_series: [{ series: 'shardling_cluster_up{instance="router"}', values: "1x4 stale" }],
        alert_rule_test: [
          { eval_time: "1m", alertname: "NoRouter", exp_alerts: [] },
          {
            eval_time: "2m",
            alertname: "NoRouter",
            exp_alerts: [{ exp_labels: labels, exp_annotations: annotations }],
          },
        ],
      },
    ],
  };
  const directory = createTempDirectory({ "test.json": JSON.stringify(ruleTest) });
  expect(await runProgram([promtool!, "test", "rules", join(directory, "test.json")])).toContain("SUCCESS");
});
