import { execFile } from "node:child_process";
import { access } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { BerthError } from "../../actors/error.ts";
import { readKeyFile } from "./key-file.ts";

export interface SshOptions {
  data: string;
  sshKeyFile?: string;
  sshKnownHostsFile?: string;
}

/** The usual ways in which a key is damaged, of which ssh says only "error in libcrypto". */
const damages: [RegExp, string][] = [
  [/\0/, "is not UTF-8 text"],
  [/^\uFEFF/, "starts with a byte order mark"],
  [/\r/, "has CR or CRLF line endings"],
  [/\\n/, "has \\n in place of its line breaks"],
  [/-----$/, "lacks the line break at its end"],
  [/^\s|[ \t]$|^[ \t]/m, "has blank lines, or spaces around its lines"],
];

/** Variables that make git use the configured key and host keys. With neither, ssh is the host's. */
export async function sshEnvironment(options: SshOptions): Promise<Record<string, string>> {
  const { data, sshKeyFile, sshKnownHostsFile } = options;
  const silent = { SSH_ASKPASS_REQUIRE: "never" };
  if (!sshKeyFile && !sshKnownHostsFile) return silent;
  if (sshKeyFile) await checkKey(sshKeyFile);
  if (sshKnownHostsFile) await checkKnownHosts(sshKnownHostsFile);

  // ssh adds a new host to the first file, and refuses a key that differs from one in any.
  const learned = `${sshPath(join(data, "known_hosts"))} ~/.ssh/known_hosts`;
  const settings = [
    "BatchMode=yes",
    "ForwardAgent=no",
    "ConnectTimeout=30",
    "ServerAliveInterval=30",
    "UpdateHostKeys=no",
    // A shared connection was opened with someone else's key, and outlives git.
    "ControlPath=none",
    `StrictHostKeyChecking=${sshKnownHostsFile ? "yes" : "accept-new"}`,
    `UserKnownHostsFile=${sshKnownHostsFile ? sshPath(sshKnownHostsFile) : learned}`,
    ...(sshKeyFile ? ["IdentitiesOnly=yes", `IdentityFile=${sshPath(sshKeyFile)}`] : []),
  ];
  const words = settings.map((setting) => `-o '${setting.replaceAll("'", "'\\''")}'`);
  return { ...silent, GIT_SSH_COMMAND: ["ssh", ...words].join(" "), GIT_SSH_VARIANT: "ssh" };
}

/** A damaged key is refused, since a mended copy would be a credential on Berth's disk. */
async function checkKey(path: string): Promise<void> {
  const text = await readKeyFile("sshKeyFile", path);
  await promisify(execFile)("ssh-keygen", ["-y", "-P", "", "-f", path]).catch((error) => {
    throw new BerthError("invalid-settings", `sshKeyFile ${path} ${faultOf(text, error)}.`);
  });
}

function faultOf(text: string, { code, stderr }: { code: unknown; stderr: string }): string {
  if (code === "ENOENT") return "needs ssh. Install openssh-client";
  if (/^(ssh|ecdsa)-/.test(text)) return "is a public key. Name the file without .pub";
  if (/passphrase/.test(stderr)) return "has a passphrase. Remove it with `ssh-keygen -p`";
  if (/bad permissions/.test(stderr)) return "is open to other users. Give it mode 600";
  const damage = damages.find(([sign]) => sign.test(text))?.[1];
  return `${damage ?? "is not a key that ssh can read"}. Give the private key as ssh-keygen wrote it`;
}

async function checkKnownHosts(path: string): Promise<void> {
  await access(path).catch(({ code }: NodeJS.ErrnoException) => {
    const message = `sshKnownHostsFile ${path} cannot be read (${code}). Check its path.`;
    throw new BerthError("invalid-settings", message);
  });
}

/** In ssh's settings, a space separates paths and `%` starts a placeholder. */
function sshPath(path: string): string {
  return `"${path.replace(/["\\]/g, "\\$&").replaceAll("%", "%%")}"`;
}
