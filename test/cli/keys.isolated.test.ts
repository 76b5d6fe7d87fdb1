import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { gzipSync } from "node:zlib";
import { Command } from "commander";
import { afterAll, afterEach, expect, test, vi } from "vitest";
import { formatTable } from "../../cli/table.ts";
import { addKeysCommand } from "../../cli/keys.ts";

const directory = mkdtempSync(join(tmpdir(), "shardling-keys-"));
afterAll(() => rmSync(directory, { recursive: true }));
afterEach(() => {
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
});

async function runKeysCommand(content: string | Buffer, ...flags: string[]): Promise<string> {
  const file = join(directory, "sample");
  writeFileSync(file, content);
  return runKeysCommandOnFile(file, ...flags);
}
async function runKeysCommandOnFile(file: string, ...flags: string[]): Promise<string> {
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  const program = new Command().exitOverride();
  addKeysCommand(program);
  await program.parseAsync(["keys", file, ...flags], { from: "user" });
  return log.mock.lastCall[0];
}
const runKeysCommandAsJson = async (content, ...flags) =>
  JSON.parse(await runKeysCommand(content, ...flags, "--json"));

const COMPARISON_FLAGS = ["--by", "tenant", "--by", "tenant,user", "--nodes", "4"];
const rows = Array.from({ length: 400 }, (_, row) => [row % 2 ? "Müller" : `t${row % 20}`, `u${row}`]);
const csv = `tenant,user\n${rows.join("\n")}\n`;
const STRAY_QUOTES_TSV = 'shop\tquery\nnorth\t"wool\nsouth\tcap\neast\tpipe 2"\nnorth\tbelt\n';

test("keys compares candidate shard keys", async () => {
  const { rows: rowCount, candidates } = await runKeysCommandAsJson(csv, ...COMPARISON_FLAGS);
  expect(rowCount).toBe(400);
  expect(candidates[0]).toMatchObject({ by: ["tenant"], cardinality: 11, maxNodes: 2, maxNodesExact: true });
  expect(candidates[0].heaviest[0]).toEqual({ key: ["Müller"], rows: 200, error: 0, share: 0.5 });
  expect(candidates[0].imbalance).toBeCloseTo(2);
  expect(candidates[1]).toMatchObject({ cardinality: 400, cardinalityExact: true, maxNodes: 400 });
  expect(candidates[1].imbalance).toBeLessThan(1.05);
  expect(await runKeysCommand(csv, ...COMPARISON_FLAGS)).toMatch(
    /^tenant +11 +2\.00x +2 +0$.*Balanced at --nodes 4: tenant,user\.$/ms,
  );
});

test.each([
  ["semicolons", csv.replaceAll(",", ";")],
  ["tabs", csv.replaceAll(",", "\t")],
  ["a BOM and CRLF", `\ufeff${csv.replaceAll("\n", "\r\n")}`],
  ["empty rows", `\n${csv.replaceAll("\n", "\n\n,\n")}`],
  ["a title row", `Calls, by "tenant\ntenant\n\n${csv}`],
  ["another letter case", csv.replace("tenant,user", " Tenant , USER")],
  ["quotes and spaces", csv.replace(/^(.+),(.+)$/gm, '"$1", "$2"')],
  ["the header repeated", csv.replace("t0,u200", "tenant,user\nt0,u200")],
  ["spaces after closing quotes", csv.replace(/^(.+),(.+)$/gm, '"$1" ,"$2" ')],
  [
    "a second header in another order",
    csv.replace(/t0,u200.*/s, (rest) => `User,Tenant,path\n${rest.replace(/(.+),(.+)/g, "$2,$1,/")}`),
  ],
  ["tabs and empty cells", csv.replace(/^(.+),(.+)$/gm, '\t"$1"\t\t$2\t')],
  ["values of 2 lines", csv.replace("user", "user,note").replace(/u\d+$/gm, '$&,"first\nsecond, third"')],
  ["JSON Lines", rows.map(([tenant, User]) => JSON.stringify({ tenant, User })).join("\r\n")],
])("a file with %s gives the same result as plain CSV", async (_, content) => {
  expect((await runKeysCommandAsJson(content, ...COMPARISON_FLAGS)).candidates).toEqual(
    (await runKeysCommandAsJson(csv, ...COMPARISON_FLAGS)).candidates,
  );
});

test.each([
  ["windows-1252", Buffer.from(csv, "latin1")],
  ["utf-16le", Buffer.from(`\ufeff${csv}`, "utf16le")],
])("the encoding %s needs --encoding", async (encoding, content) => {
  await expect(runKeysCommand(content, ...COMPARISON_FLAGS)).rejects.toThrow(
    new RegExp(`--encoding .*${encoding}`),
  );
  expect(await runKeysCommand(content, ...COMPARISON_FLAGS, "--encoding", encoding)).toBe(
    await runKeysCommand(csv, ...COMPARISON_FLAGS),
  );
});

test.each([
  ["literal", 4, 3],
  ["enclose", 2, 1],
])("--quotes %s decides how ambiguous quotes are read", async (mode, rowCount, cardinality) => {
  expect(await runKeysCommandAsJson(STRAY_QUOTES_TSV, "--by", "shop", "--quotes", mode)).toMatchObject({
    rows: rowCount,
    candidates: [{ cardinality }],
  });
});

test("numbers in JSON Lines keep all their digits", async () => {
  const ids = ["9007199254740992", "9007199254740993", "1e999", "2e999"];
  const { candidates } = await runKeysCommandAsJson(
    [...ids, `${ids[1]}.0`].map((id) => `{"user":${id}}`).join("\n"),
    "--by",
    "user",
  );
  expect(candidates[0].heaviest.map(({ key }) => key[0]).sort()).toEqual(ids.toSorted());
});

test("--by names a nested field with dots", async () => {
  const lines = [
    { request: { user: { id: "a" } } },
    { "request.user.id": "a" },
    { Request: { "user.id": "a" } },
    { "request.user": { ID: "a" }, request: 1 },
    { request: { user: null } },
  ].map((row) => JSON.stringify(row));
  const { candidates } = await runKeysCommandAsJson(lines.join("\n"), "--by", "request.user.id");
  expect(candidates[0]).toMatchObject({ missing: 1, heaviest: [{ key: ["a"], rows: 4 }] });
});

test("the file - is standard input", async () => {
  vi.spyOn(process, "stdin", "get").mockReturnValue(Readable.from(Buffer.from(csv)) as never);
  expect(await runKeysCommandOnFile("-", ...COMPARISON_FLAGS)).toBe(
    await runKeysCommand(csv, ...COMPARISON_FLAGS),
  );
});

test("options can be set by environment variables", async () => {
  const outputWithFlags = await runKeysCommand(csv, ...COMPARISON_FLAGS);
  vi.stubEnv("SHARDLING_BY", "tenant;tenant,user");
  vi.stubEnv("SHARDLING_NODES", "4");
  expect(await runKeysCommand(csv)).toBe(outputWithFlags);
});

test("composite keys that differ only in a field boundary are distinct, and empty keys are skipped", async () => {
  const { candidates } = await runKeysCommandAsJson('a,b\n"x,y",z\nx,"y,z"\nx,\n', "--by", "a,b");
  expect(candidates[0]).toMatchObject({ cardinality: 2, missing: 1 });
});

test("above the limit of exact counting, estimates stay within their error bounds", async () => {
  const lines = Array.from({ length: 150_000 }, (_, row) =>
    row >= 50_000 && row % 20 === 0 ? "hot" : `k${row}`,
  );
  const [candidate] = (await runKeysCommandAsJson(lines.join("\n"))).candidates;
  expect(candidate.cardinalityExact).toBe(false);
  expect(Math.abs(candidate.cardinality / 145_001 - 1)).toBeLessThan(0.02);
  expect(candidate.heaviest).toMatchObject([{ key: ["hot"], rows: 5000 }]);
  expect(candidate.maxNodes).toBe(29);
  expect(candidate.maxNodesExact).toBe(false);
});

test("control characters in keys are escaped", async () => {
  for (const flags of [[], ["--json"]]) {
    expect(await runKeysCommand("\u001b[2J\u009bx\n", ...flags)).toContain("\\u001b[2J\\u009bx");
  }
});

test.each([
  [csv, ["--by", "tenent"], 'there is no column "tenent"; the file has "tenant", "user"'],
  ['{"a":1}\n', ["--by", "b"], 'there is no column "b"; the file has "a"'],
  ["a,A\n1,2\n", ["--by", "a_"], '"a_" could be "a" or "A"'],
  [
    "title\na,b\n1,2\n\n1,2,3\n",
    ["--by", "a"],
    "line 5: the header on line 2 has 2 columns and this line has 3",
  ],
  ['a,b\n1,"2\n3,4\n', ["--by", "a"], "a quote is opened and never closed"],
  ['{"a":1}\n{"a":\n', ["--by", "a"], /line 2: .* is not a JSON object/],
  [STRAY_QUOTES_TSV, ["--by", "shop"], /line 4: a quoted value spans 3 lines .* --quotes literal/],
  ['a,b\n1,"red" hat\n', ["--by", "a"], /line 2: text follows a closing quote; .* --quotes literal/],
  ["a,b,c\n1,2,3\nb,c\n2,3\n", ["--by", "a"], 'line 3: there is no column "a"; the file has "b", "c"'],
  [gzipSync(csv), ["--by", "tenant"], "decompress it"],
  ['{"a":{"id":1}}\n', ["--by", "a"], 'name a field in it, such as "a.id"'],
  ['{"a":{"id":1}}\n', ["--by", "a.name"], 'there is no column "a.name"; the file has "a.id"'],
  ['{"a":1}\n', [], "specify the columns to compare with --by"],
  ["a,b\n,1\n", ["--by", "a"], 'no row has a value for "a"'],
  ["a,b\n", ["--by", "a"], "the file has no rows"],
  ["k".repeat(513), [], "maximum id size of 512 bytes"],
  ["k".repeat(1_100_000), [], "Max Record Size"],
  [csv, ["--by", "tenant,"], "--by must be column names"],
  [csv, ["--nodes", "2.5"], "--nodes must be an integer from 1 to 1000"],
])("invalid input %# is rejected with its cause", async (content, flags, message) => {
  await expect(runKeysCommand(content, ...flags)).rejects.toThrow(message);
});

test("formatTable aligns numbers and wide characters", () => {
  const table = formatTable(
    ["NAME", "N", "NOTE"],
    [
      ["日本", 7, "a\tb"],
      ["x", "12.5%", ""],
    ],
  );
  expect(table.split("\n")).toEqual(["NAME      N  NOTE", "日本      7  a\\u0009b", "x     12.5%"]);
});
