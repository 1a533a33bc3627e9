import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { badRoot } from "../confine.ts";
import { type Member, type Members, notAnImage } from "./archive.ts";

export interface Layer {
  file: string;
  /** The digest of its plain tar. */
  diffId: string;
}

const digest = z.string().regex(/^sha(256|512):[0-9a-f]+$/);
const platform = z.object({
  os: z.string(),
  architecture: z.string(),
  variant: z.string().optional(),
});
const descriptor = z.object({ digest, platform: platform.optional() });
const indexOrManifest = z.union([
  z.object({ manifests: z.array(descriptor) }),
  z.object({ config: descriptor, layers: z.array(descriptor) }),
]);
const dockerManifest = z.array(z.object({ Config: z.string(), Layers: z.array(z.string()) }));
const configuration = platform.extend({
  config: z.object({ Env: z.array(z.string()).nullish() }).nullish(),
  rootfs: z.object({ diff_ids: z.array(digest) }),
});
type Platform = z.infer<typeof platform>;

/** The paths of one image's parts. */
interface Listed {
  config: string;
  layers: string[];
}

/** Registries refuse a larger manifest. */
const maxDocumentBytes = 4 * 1024 * 1024;
const maxDocuments = 256;

const wanted = `linux/${process.arch === "x64" ? "amd64" : process.arch}`;
const nameOf = ({ os, architecture }: Platform): string => `${os}/${architecture}`;
const blobPath = (blob: { digest: string }): string => `blobs/${blob.digest.replace(":", "/")}`;

/** The one image of an archive that runs on this host. */
export function chooseImage(members: Members): {
  digest: string;
  env: Record<string, string>;
  layers: Layer[];
} {
  const platforms = new Set<string>();
  const suits = (other: Platform): boolean =>
    platforms.add(nameOf(other)) && nameOf(other) === wanted;
  let documents = 0;

  /** A file that is named for a digest must have it. */
  function member(path: string): Member {
    const found = members.get(join("/", path));
    if (!found) throw badRoot(`the archive lacks ${path}. Save the image again, with its layers`);
    const named = /(?:^blobs\/\w+\/|^|:)([0-9a-f]{64,})(?:\.json)?$/.exec(path)?.[1];
    if (!named || found.digest.endsWith(`:${named}`)) return found;
    throw badRoot(`${path} does not match its digest. Save the image again`);
  }

  function read<Shape extends z.ZodType>(path: string, shape: Shape): z.infer<Shape> {
    const { file, bytes } = member(path);
    if (bytes > maxDocumentBytes || ++documents > maxDocuments) {
      throw badRoot("its manifests are too large or too many. Save just one image");
    }
    try {
      return shape.parse(JSON.parse(readFileSync(file, "utf8")));
    } catch {
      throw badRoot(`${path} is not as the image format has it. Save the image again`);
    }
  }

  // Other platforms' manifests are often listed and left out.
  function listOci(path: string): Listed[] {
    const node = read(path, indexOrManifest);
    if ("layers" in node)
      return [{ config: blobPath(node.config), layers: node.layers.map(blobPath) }];
    const suited = node.manifests.filter((entry) => !entry.platform || suits(entry.platform));
    const plain = suited.filter((entry) => /^(|v1|v8)$/.test(entry.platform?.variant ?? ""));
    return (plain.length > 0 ? plain : suited).flatMap((entry) => listOci(blobPath(entry)));
  }

  function list(): Listed[] {
    if (members.has("/index.json")) return listOci("index.json");
    if (!members.has("/manifest.json")) throw badRoot(notAnImage);
    const images = read("manifest.json", dockerManifest);
    return images.map(({ Config, Layers }) => ({ config: Config, layers: Layers }));
  }

  const [image, ...others] = [...new Map(list().map((listed) => [listed.config, listed])).values()]
    .map((listed) => ({ ...listed, facts: read(listed.config, configuration) }))
    .filter(({ facts }) => suits(facts));
  if (!image) {
    const offered = [...platforms].filter((name) => !name.startsWith("unknown")).join(", ");
    throw badRoot(
      `it has no image for ${wanted}${offered && `, only for ${offered}`}. Save that one`,
    );
  }
  if (others.length > 0) throw badRoot(`it holds ${others.length + 1} images. Save just one`);

  const { config, rootfs } = image.facts;
  if (rootfs.diff_ids.length !== image.layers.length) {
    throw badRoot("its manifest and its configuration list different layers. Save the image again");
  }
  const variables = (config?.Env ?? []).flatMap((line) => {
    const [, name, value] = /^([^=\0]+)=([^\0]*)$/.exec(line) ?? [];
    return name ? [[name, value]] : [];
  });
  return {
    digest: hash("sha256", readFileSync(member(image.config).file)),
    env: Object.fromEntries(variables),
    layers: image.layers.map((path, index) => ({
      file: member(path).file,
      diffId: String(rootfs.diff_ids[index]),
    })),
  };
}
