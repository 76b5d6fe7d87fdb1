/** Serves the dashboard's static files. They contain no cluster data, so they require no permission. */
import { readFile } from "node:fs/promises";
import { findPackageJSON } from "node:module";
import { dirname, join } from "node:path";
import type { HttpRoute } from "../../transport/http/server.ts";

const ASSETS = [
  { path: /^\/$/, fileName: "index.html", contentType: "text/html" },
  { path: /^\/dashboard\/main\.js$/, fileName: "main.js", contentType: "text/javascript" },
  { path: /^\/dashboard\/style\.css$/, fileName: "style.css", contentType: "text/css" },
  { path: /^\/dashboard\/icon\.svg$/, fileName: "icon.svg", contentType: "image/svg+xml" },
  { path: /^\/dashboard\/licences\.txt$/, fileName: "licences.txt", contentType: "text/plain" },
];

const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  // With these 2 directives, the browser parses no string as markup.
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join("; ");

/** Resolves from the package root, because this module runs both from dist/ and from source. */
function getAssetPath(fileName: string): string {
  return join(dirname(findPackageJSON(import.meta.url)!), "dist/dashboard", fileName);
}

export function createDashboardRoutes(): HttpRoute[] {
  return ASSETS.map(({ path, fileName, contentType }) => {
    let content: Buffer | undefined;
    return {
      method: "GET",
      path,
      async handle({ response }) {
        content ??= await readFile(getAssetPath(fileName));
        response.writeHead(200, {
          "content-type": `${contentType}; charset=utf-8`,
          "content-security-policy": CONTENT_SECURITY_POLICY,
          "x-frame-options": "DENY",
          "referrer-policy": "no-referrer",
          "cache-control": "no-cache",
        });
        response.end(content);
      },
    };
  });
}
