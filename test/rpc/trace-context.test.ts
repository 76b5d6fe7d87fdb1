import { expect, test } from "vitest";
import { formatTraceContext, joinTraceContext, parseTraceContext } from "../../rpc/trace-context.ts";

const FIELDS = `${"ab".repeat(16)}-${"cd".repeat(8)}-01`;

test.for([`00-${FIELDS}`, `01-${FIELDS}`, `cc-${FIELDS}-more-fields`])(
  "the traceparent %s is propagated as version 00",
  (traceparent) => {
    const spanContext = parseTraceContext(joinTraceContext(traceparent, "a=1, b=x y"))!;
    expect(formatTraceContext(spanContext)).toBe(`00-${FIELDS} a=1,b=x y`);
  },
);

test.for(["", `ff-${FIELDS}`, `00-${FIELDS}-more`, `01-${FIELDS}0`])(
  "the traceparent %j is invalid",
  (traceparent) => {
    expect(parseTraceContext(joinTraceContext(traceparent, "a=1"))).toBeUndefined();
  },
);

test("a tracestate is truncated to the entries that fit in 512 characters", () => {
  const entries = `a=${"x".repeat(254)},b=${"x".repeat(253)}`;
  expect(entries).toHaveLength(512);
  expect(joinTraceContext("parent", entries)).toBe(`parent ${entries}`);
  expect(joinTraceContext("parent", `${entries},c=3`)).toBe(`parent ${entries}`);
  expect(joinTraceContext("parent", `a=${"x".repeat(511)}`)).toBe("parent");
});
