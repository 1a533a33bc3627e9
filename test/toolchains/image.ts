import { execFileSync } from "node:child_process";
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { pack } from "tar-stream";
import { busybox } from "./tools.ts";

/** Entries by name, in order: a file's content, or a tar header. */
export type Entries = Record<string, string | Buffer | object>;

export function tar(entries: Entries) {
  const archive = pack();
  const mtime = new Date(2020, 0);
  for (const [name, entry] of Object.entries(entries)) {
    const isContent = typeof entry === "string" || Buffer.isBuffer(entry);
    if (isContent) archive.entry({ name, mtime, mode: 0o755 }, entry);
    else archive.entry({ name, mtime, ...entry });
  }
  archive.finalize();
  return buffer(archive);
}

export const link = (linkname: string) => ({ type: "symlink", linkname });

/** As bare as a musl image: no glibc, bash, Perl, Node or git, and BusyBox's tar. */
export function busyboxSystem(): Entries {
  const applets = execFileSync(busybox, ["--list"]).toString().trim().split("\n");
  return {
    ...Object.fromEntries(applets.map((name) => [`bin/${name}`, link("/bin/busybox")])),
    "bin/busybox": readFileSync(busybox),
    "usr/bin/env": link("../../bin/busybox"),
  };
}

export const architecture = process.arch === "x64" ? "amd64" : process.arch;

export const zstd = (input: Buffer) => execFileSync("zstd", ["-1"], { input, maxBuffer: 2 ** 26 });
export const gzip = (input: Buffer) => gzipSync(input, { level: 1 });

const digestOf = (content: string | Buffer) => `sha256:${hash("sha256", content)}`;

async function parts(layers: Entries[], config: object) {
  const tars = await Promise.all(layers.map(tar));
  const rootfs = { type: "layers", diff_ids: tars.map(digestOf) };
  return { tars, config: JSON.stringify({ os: "linux", architecture, rootfs, ...config }) };
}

/** The files of an OCI archive, whose index also lists a platform that it does not hold. */
export async function ociFiles(layers: Entries[], config = {}) {
  const files: Entries = { "oci-layout": '{"imageLayoutVersion":"1.0.0"}' };
  const blob = (content: string | Buffer) => {
    files[`blobs/${digestOf(content).replace(":", "/")}`] = content;
    return { digest: digestOf(content), size: content.length };
  };
  const image = await parts(layers, config);
  const manifest = JSON.stringify({
    config: blob(image.config),
    layers: image.tars.map((layer, index) => blob(index % 2 ? zstd(layer) : gzip(layer))),
  });
  const manifests = [
    { digest: digestOf("absent"), platform: { os: "linux", architecture: "s390x" } },
    { ...blob(manifest), platform: { os: "linux", architecture } },
  ];
  files["index.json"] = JSON.stringify({ manifests: [blob(JSON.stringify({ manifests }))] });
  return files;
}

/** The files that `docker save` wrote before version 25. */
export async function dockerFiles(layers: Entries[], config = {}): Promise<Entries> {
  const image = await parts(layers, config);
  const Config = `${hash("sha256", image.config)}.json`;
  const Layers = image.tars.map((_, index) => `${index}/layer.tar`);
  return {
    ...Object.fromEntries(image.tars.map((layer, index) => [Layers[index], layer])),
    [Config]: image.config,
    "manifest.json": JSON.stringify([{ Config, Layers }]),
  };
}
