import { randomUUID } from "node:crypto";
import type { Readable } from "node:stream";
import { BerthError } from "../../actors/error.ts";
import type { Sandbox } from "../../sandbox/contract.ts";
import { toText } from "../../sandbox/transfer/names.ts";
import { collectOutput } from "./collect-output.ts";

export interface Comparison {
  base: string;
  path?: string;
}

export interface ChangedFile {
  path: string;
  status: "added" | "modified" | "deleted" | "renamed";
  from?: string;
  additions: number | null;
  deletions: number | null;
}

const formats = { patch: "--patch --binary", files: "--raw --numstat -z" };

const timeoutMs = 5 * 60_000;
const reportedCharacters = 2000;
const unknownBaseExitCode = 3;

/**
 * Works on a copy of the index and writes objects beside that, so the thread's `.git` stays as it
 * is, and a git command that runs meanwhile meets no lock. The flags overrule each setting of the
 * thread's that would spoil a patch. `git add` exits with 1 for a nested repository without commits.
 */
const script = `
  set -e
  export GIT_OPTIONAL_LOCKS=0 GIT_LITERAL_PATHSPECS=1
  commit=$(git rev-parse --quiet --verify "$BASE^{commit}") || exit $(($? == 1 ? ${unknownBaseExitCode} : 128))
  mkdir -p "$SCRATCH/objects"
  if [ -e .git/index ]; then cp -p .git/index "$SCRATCH/index"; fi
  export GIT_INDEX_FILE=$SCRATCH/index GIT_OBJECT_DIRECTORY=$SCRATCH/objects
  export GIT_ALTERNATE_OBJECT_DIRECTORIES=$PWD/.git/objects
  settings=(-c core.hooksPath=/dev/null -c core.fsmonitor=false -c core.splitIndex=false
    -c core.safecrlf=false -c diff.autoRefreshIndex=true -c diff.context=3)
  git "\${settings[@]}" add --all --intent-to-add --ignore-errors --no-warn-embedded-repo || [ $? = 1 ]
  echo "$commit"
  exec git "\${settings[@]}" diff $FORMAT --find-renames --no-color --no-ext-diff --no-textconv \\
    --submodule=short --src-prefix=a/ --dst-prefix=b/ "$commit" -- "$ONLY" >"$SCRATCH/output"
`;

/** All work in a checkout against a commit. The output waits in a file, however large it is. */
export async function openDiff(
  sandbox: Sandbox,
  { base, path = "." }: Comparison,
  format: keyof typeof formats,
): Promise<{ commit: string; output: Readable }> {
  const execId = `diff ${randomUUID()}`;
  const scratch = `/tmp/.berth-${execId.replace(" ", "-")}`;
  const env = { BASE: base, ONLY: path, FORMAT: formats[format], SCRATCH: scratch };
  try {
    const events = sandbox.exec({
      command: script,
      env,
      execId,
      timeoutMs,
      ignoresDiskLimit: true,
    });
    const { exitCode, timedOut, stdout, stderr } = await collectOutput(events, reportedCharacters);
    if (exitCode === unknownBaseExitCode) {
      const advice = "Fetch it there, or give another `base`.";
      throw new BerthError("unknown-ref", `The workspace has no commit "${base}". ${advice}`);
    }
    if (exitCode !== 0) {
      const reason = timedOut ? "It ran out of time. Give a `path`." : stderr.trim();
      throw new BerthError("diff-failed", `Git could not compare the workspace. ${reason}`);
    }
    const output = await sandbox.read(`${scratch}/output`, { root: "/tmp" });
    return { commit: stdout.trim(), output };
  } finally {
    // The output is open by now, and outlasts its name.
    await sandbox
      .askFiles({ ask: "remove", path: scratch, root: "/tmp", recursive: true })
      .then((answer) => answer.destroy())
      .catch(() => {});
  }
}

const statuses: Record<string, ChangedFile["status"]> = { A: "added", D: "deleted", R: "renamed" };

/** Git prints each file's status first, and then each file's counts. */
export function parseChanges(output: Buffer): ChangedFile[] {
  const fields = output.toString("latin1").split("\0").slice(0, -1).reverse();
  const take = (): string => toText(fields.pop() ?? "");
  const count = (text = ""): number | null => (/^\d{1,15}$/.test(text) ? Number(text) : null);
  const files = new Map<string, ChangedFile>();
  while (fields.length > 0) {
    const field = take();
    if (field.startsWith(":")) {
      const status = statuses[field.split(" ")[4]?.[0] ?? ""] ?? "modified";
      const from = status === "renamed" ? take() : undefined;
      const path = take();
      files.set(path, { path, status, from, additions: 0, deletions: 0 });
    } else {
      const [, additions, deletions, path] = /^([-\d]+)\t([-\d]+)\t(.*)$/s.exec(field) ?? [];
      // A rename has its two paths in fields of their own.
      const file = files.get(path || (take() && take()));
      if (file) Object.assign(file, { additions: count(additions), deletions: count(deletions) });
    }
  }
  return [...files.values()];
}
