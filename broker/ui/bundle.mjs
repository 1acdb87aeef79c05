// Bundles src/ into assets.c in the current directory, whose node_modules it uses.
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";

const LIBRARIES = ["preact", "uplot"];

const source = (name) => fileURLToPath(new URL(`src/${name}`, import.meta.url));
const esbuild = createRequire(resolve("package.json"))("esbuild");

const licences = LIBRARIES.map(
  (name) => `/*! ${name}: ${readFileSync(`node_modules/${name}/LICENSE`, "utf8")}*/`,
);

const { outputFiles } = await esbuild.build({
  entryPoints: { console: source("main.tsx") },
  // An alias resolves from here, and not from a node_modules beside the source.
  alias: Object.fromEntries(LIBRARIES.map((name) => [name, name])),
  banner: { js: licences.join("\n") },
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  outdir: ".",
  write: false,
});
const bundled = (extension) => outputFiles.find(({ path }) => path.endsWith(extension)).contents;

const assets = [
  ["", "text/html; charset=utf-8", readFileSync(source("index.html"))],
  ["icon.svg", "image/svg+xml", readFileSync(source("icon.svg"))],
  ["console.js", "text/javascript; charset=utf-8", bundled(".js")],
  ["console.css", "text/css; charset=utf-8", bundled(".css")],
];

const rows = assets.map(([name, type, bytes]) => {
  const etag = JSON.stringify(`"${createHash("sha256").update(bytes).digest("hex").slice(0, 16)}"`);
  const array = `(const unsigned char[]){${bytes.join(",")}}`;
  return `{"${name}", "${type}", ${etag}, ${array}, ${bytes.length}},\n`;
});
writeFileSync(
  "assets.c",
  `#include "broker/ui/assets.h"\n\nconst struct asset assets[] = {\n${rows.join("")}{0}};\n`,
);
