/** Bundles the page into dist/dashboard/, with the licences of the libraries that it now contains. */
import { readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const OUTPUT_DIRECTORY = "dist/dashboard";

const { metafile } = await build({
  entryPoints: ["main.tsx", "style.css", "index.html", "icon.svg"].map((name) => `dashboard/${name}`),
  loader: { ".html": "copy", ".svg": "copy" },
  outdir: OUTPUT_DIRECTORY,
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2023",
  banner: { js: "/*! The licences of the libraries in this file are in licences.txt, beside it. */" },
  metafile: true,
});

const libraries = new Set(
  Object.keys(metafile.inputs).flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []),
);
const notices = [...libraries].map(
  (directory) =>
    `${directory.split("node_modules/").at(-1)}\n\n${readFileSync(`${directory}/LICENSE`, "utf8")}`,
);
writeFileSync(`${OUTPUT_DIRECTORY}/licences.txt`, notices.join("\n\n"));
