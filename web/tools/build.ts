// Usage: build.ts OUT.cc VERSION. Bundles the UI, and writes it as a C++ source file that defines
// what src/api/web/files.h declares.
import esbuild from "esbuild";
import fs from "node:fs";
import path from "node:path";

import { describeApi } from "./openapi";
import { readSchema } from "./schema";

const CONTENT_TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".svg": "image/svg+xml",
  ".json": "application/json",
};

/** The licence texts of the bundled packages, which must be included with every copy. */
function licences(): string {
  const { dependencies } = JSON.parse(fs.readFileSync("package.json", "utf8")) as {
    dependencies: Record<string, string>;
  };
  return Object.keys(dependencies)
    .map((name) => `/*! ${name}\n${fs.readFileSync(`node_modules/${name}/LICENSE`, "utf8")}*/`)
    .join("\n");
}

function bundle(): [string, Uint8Array][] {
  const { outputFiles } = esbuild.buildSync({
    entryPoints: [
      { in: "src/main.tsx", out: "app" },
      { in: "src/styles/all.css", out: "app" },
      "src/index.html",
      "src/icon.svg",
    ],
    loader: { ".html": "copy", ".svg": "copy" },
    banner: { js: licences() },
    outdir: "unwritten",
    write: false,
    bundle: true,
    minify: true,
    format: "esm",
    target: "es2022",
    logLevel: "warning",
  });
  return outputFiles.map((file) => [path.basename(file.path), file.contents]);
}

function literal(bytes: Uint8Array): string {
  const escaped = Buffer.from(bytes)
    .toString("latin1")
    .replace(/[^ -~]|["?\\]/g, (c) => "\\" + c.charCodeAt(0).toString(8).padStart(3, "0"));
  return `{"${escaped}", ${bytes.length}}`;
}

const [target, version] = process.argv.slice(2);
if (!target || !version) throw new Error("usage: build.ts OUT.cc VERSION");
const files = bundle();
files.push(["openapi.json", Buffer.from(JSON.stringify(describeApi(readSchema(), version)))]);
const rows = files.map(([name, bytes]) => {
  const type = CONTENT_TYPES[path.extname(name)];
  if (!type) throw new Error(`${name} has no known content type`);
  return `{"${name}", "${type}", ${literal(bytes)}},`;
});
fs.writeFileSync(
  target,
  `#include "api/web/files.h"
std::span<const berth::WebFile> berth::WebFiles() {
  static constexpr WebFile kFiles[] = {
${rows.join("\n")}
  };
  return kFiles;
}
`,
);
