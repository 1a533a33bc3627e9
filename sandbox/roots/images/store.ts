import { hash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import type { SandboxLog } from "../../contract.ts";
import { runTool } from "../../host-tools.ts";
import { removeTree } from "../../layer.ts";
import { badRoot } from "../confine.ts";

export interface Image {
  /** Of its configuration, which covers its layers and its environment. */
  digest: string;
  folder: string;
  env: Record<string, string>;
}

/** How long an image is kept for the build that asked for it, and has not yet booted on it. */
export const unusedGraceMs = 10 * 60_000;

const isDigest = (name: string): boolean => /^[0-9a-f]{64}$/.test(name);

/**
 * Unpacked images, each in a folder named for its digest: `root`, `env.json`, and a mark for each
 * archive that is known to hold it. A pin says that a layer or a sealed tree needs one.
 */
export class ImageStore {
  readonly #folder: string;
  readonly #pins: string;
  readonly #scratch: string;
  readonly #log: SandboxLog | undefined;
  /** By the archive's mark. */
  readonly #reading = new Map<string, Promise<string>>();

  constructor(folder: string, log: SandboxLog | undefined) {
    this.#folder = folder;
    this.#pins = join(folder, "pins");
    this.#scratch = join(folder, "scratch");
    this.#log = log;
    fs.rmSync(this.#scratch, { recursive: true, force: true });
    for (const part of [this.#pins, this.#scratch]) {
      fs.mkdirSync(part, { recursive: true, mode: 0o700 });
    }
  }

  /** The pinned image if it is here, and else the one that the archive holds now. */
  async open(archive: string, pinned?: string): Promise<Image> {
    const isHere = pinned && fs.existsSync(join(this.#folder, pinned));
    const digest = isHere ? pinned : await this.#read(archive);
    if (pinned && digest !== pinned) {
      this.#log?.warn({ archive, pinned }, "An image is gone, and its replacement stands in");
    }
    const home = join(this.#folder, digest);
    fs.utimesSync(home, new Date(), new Date());
    const env = JSON.parse(fs.readFileSync(join(home, "env.json"), "utf8"));
    return { digest, folder: join(home, "root"), env };
  }

  /** Keeps an image while any of these folders exists. With none, they need no image. */
  pin(paths: readonly string[], digest: string | undefined): void {
    for (const path of paths) {
      const pin = this.#pinOf(path);
      if (!digest) {
        fs.rmSync(pin, { force: true });
      } else if (readPin(pin)?.digest !== digest) {
        const draft = join(this.#scratch, randomUUID());
        fs.symlinkSync(`${digest}${path}`, draft);
        fs.renameSync(draft, pin);
      }
    }
  }

  /** Answers the digests of the images that it removed. */
  async sweep(): Promise<string[]> {
    const isOld = (path: string): boolean =>
      Date.now() - fs.lstatSync(path).mtimeMs > unusedGraceMs;
    const needed = new Set<string>();
    for (const pin of fs.readdirSync(this.#pins).map((name) => join(this.#pins, name))) {
      const held = readPin(pin);
      if (held && fs.existsSync(held.path)) needed.add(held.digest);
      // A layer is pinned just before it is made.
      else if (!held || isOld(pin)) fs.rmSync(pin);
    }
    const unused = this.#digests().filter(
      (digest) => !needed.has(digest) && isOld(join(this.#folder, digest)),
    );
    const doomed = unused.map((digest) => this.discard(join(this.#folder, digest)));
    for (const folder of doomed) await removeTree(folder);
    return unused;
  }

  /** Takes a folder out of use in one step, so that nobody finds half of it. Answers where to. */
  discard(folder: string): string {
    const doomed = join(this.#scratch, randomUUID());
    if (fs.existsSync(folder)) fs.renameSync(folder, doomed);
    return doomed;
  }

  #digests(): string[] {
    return fs.readdirSync(this.#folder).filter(isDigest);
  }

  #pinOf(path: string): string {
    return join(this.#pins, hash("sha256", path).slice(0, 32));
  }

  /** An archive that has not changed is read once, however many ask. */
  async #read(archive: string): Promise<string> {
    const stats = fs.statSync(archive);
    if (!stats.isFile()) throw badRoot("it is neither a folder nor a file");
    const mark = `from-${hash("sha256", [archive, stats.ino, stats.size, stats.ctimeMs].join())}`;
    const known = this.#digests().find((digest) => fs.existsSync(join(this.#folder, digest, mark)));
    if (known) return known;
    const reading =
      this.#reading.get(mark) ??
      this.#unpack(archive, mark).finally(() => this.#reading.delete(mark));
    this.#reading.set(mark, reading);
    return reading;
  }

  async #unpack(archive: string, mark: string): Promise<string> {
    const [{ readArchive }, { chooseImage }, { applyLayer }, { DiskAllowance }] = await Promise.all(
      [import("./archive.ts"), import("./manifest.ts"), import("./layer.ts"), import("./tar.ts")],
    );
    const scratch = fs.mkdtempSync(join(this.#scratch, "unpack-"));
    try {
      const allowance = new DiskAllowance(scratch);
      const { digest, env, layers } = chooseImage(await readArchive(archive, scratch, allowance));
      const home = join(this.#folder, digest);
      if (!fs.existsSync(home)) {
        const draft = join(scratch, "image");
        fs.mkdirSync(join(draft, "root"), { recursive: true });
        for (const layer of layers) await applyLayer(layer, join(draft, "root"), allowance);
        fs.writeFileSync(join(draft, "env.json"), JSON.stringify(env));
        await runTool("sync", ["--file-system", draft]);
        if (!fs.existsSync(home)) fs.renameSync(draft, home);
      }
      fs.writeFileSync(join(home, mark), "");
      return digest;
    } finally {
      await removeTree(scratch);
    }
  }
}

/** A pin is a link, which is written whole or not at all. */
function readPin(pin: string): { digest: string; path: string } | undefined {
  if (!fs.lstatSync(pin, { throwIfNoEntry: false })?.isSymbolicLink()) return undefined;
  const text = fs.readlinkSync(pin);
  return { digest: text.slice(0, 64), path: text.slice(64) };
}
