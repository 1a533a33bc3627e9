import { existsSync } from "node:fs";
import { mkdir, mkdtemp } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { BerthError } from "../actors/error.ts";
import type { HostCheck, SandboxesOptions } from "./contract.ts";
import { gvisorFix, overlayOptions, requireRunsc, unshareFlags } from "./gvisor-runsc-driver.ts";
import { isRootless, runTool } from "./host-tools.ts";
import { removeTree } from "./layer.ts";
import { prepareGroupParents } from "./limits/group-parents.ts";
import { checkSearchTools } from "./roots/host-programs.ts";
import { openSandboxes, stopAllSandboxes } from "./state-folder.ts";

const namespacesFix = isRootless
  ? "Allow unprivileged user namespaces: `sudo sysctl -w user.max_user_namespaces=15000`, and on " +
    "Ubuntu `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`. Or run Berth as root."
  : "Run `sysctl -w user.max_user_namespaces=15000`. In a container, Berth needs `--privileged`.";

const overlayFix =
  "Run `sudo modprobe overlay`, and keep the data folder on a local file system such as ext4 or " +
  "XFS, not on NFS or another overlay. Without root, Linux 5.11 or later is needed.";

const rootlessLimit: Omit<HostCheck, "name"> = {
  status: "warn",
  detail:
    "mounts, but without root a folder of the snapshot cannot be renamed in one step: " +
    "`git mv src lib` fails, while `mv` copies",
  fix: "Use `mv` and then `git add -A`, or run Berth as root.",
};

type Outcome = Omit<HostCheck, "name">;

/** Tries what sandboxes need, in a scratch folder on the data folder's file system. */
export async function checkSandboxHost(
  options: Pick<SandboxesOptions, "folder" | "runsc">,
): Promise<HostCheck[]> {
  let scratch: string;
  try {
    scratch = await mkdtemp(join(nearestExisting(resolve(options.folder)), ".berth-doctor-"));
  } catch (error) {
    const fix = "Choose a data folder that this user can write, with `--data`.";
    return [{ name: "gVisor", status: "fail", detail: `cannot be tried: ${describe(error)}`, fix }];
  }
  try {
    return [
      await check("gVisor", gvisorFix, () => bootOne(scratch, options.runsc)),
      await check("overlayfs", overlayFix, () => mountOne(scratch)),
      await check("user namespaces", namespacesFix, async () => {
        await runTool("unshare", ["--map-root-user", "--mount", "--net", "true"]);
        return { status: "ok", detail: "available" };
      }),
      { name: "sandbox limits", ...describeLimits() },
      checkSearchTools(),
    ];
  } finally {
    await removeTree(scratch);
  }
}

function describeLimits(): Outcome {
  const { places, obstacle } = prepareGroupParents();
  if (!obstacle) {
    const groups = places.map(({ folder, version }) => `cgroup v${version} under ${folder}`);
    return { status: "ok", detail: `watched by the server, and backed by ${groups.join(" and ")}` };
  }
  return {
    status: "warn",
    detail: `watched by the server, with no control groups to back it: ${obstacle}`,
    fix:
      "Run Berth as a systemd service with `Delegate=yes`, or under " +
      "`systemd-run --user --scope -p Delegate=yes`. On cgroup v1, run it as root.",
  };
}

async function check(
  name: string,
  fix: string,
  attempt: () => Promise<Outcome>,
): Promise<HostCheck> {
  try {
    return { name, ...(await attempt()) };
  } catch (error) {
    return { name, status: "fail", detail: describe(error).replace(` ${fix}`, ""), fix };
  }
}

async function bootOne(scratch: string, given: string | undefined): Promise<Outcome> {
  const { path, version } = await requireRunsc(given);
  const folder = join(scratch, "sandboxes");
  const sandboxes = await openSandboxes({ folder, runsc: path });
  try {
    const sandbox = await sandboxes.wake({ layer: join(scratch, "layer") });
    for await (const event of sandbox.exec({
      command: "true",
      execId: "doctor",
      timeoutMs: 10_000,
    })) {
      if (event.type === "exit" && event.exitCode !== 0) {
        throw new BerthError(
          "sandbox-failed",
          `\`true\` exited with ${event.exitCode} in a sandbox`,
        );
      }
    }
    return { status: "ok", detail: `${version} at ${path} boots a sandbox` };
  } finally {
    await sandboxes.close();
    await stopAllSandboxes({ folder });
  }
}

async function mountOne(scratch: string): Promise<Outcome> {
  const parts = ["lower", "upper", "work", "workspace"];
  await Promise.all(parts.map((part) => mkdir(join(scratch, part))));
  const options = `${overlayOptions},lowerdir=lower,upperdir=upper,workdir=work`;
  const mount = ["mount", "--no-mtab", "-t", "overlay", "-o", options, "berth", "workspace"];
  await runTool("unshare", [...unshareFlags, `--wd=${scratch}`, ...mount]);
  return isRootless ? rootlessLimit : { status: "ok", detail: "mounts, with folder renames" };
}

function nearestExisting(path: string): string {
  return existsSync(path) ? path : nearestExisting(dirname(path));
}

function describe(error: unknown): string {
  const { stderr, message } = error as Error & { stderr?: string };
  return stderr?.trim() || message;
}
