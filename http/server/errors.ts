import type { ContentfulStatusCode } from "hono/utils/http-status";
import type { Failure } from "../../actors/error.ts";
import type { ErrorBody } from "../contract/fields.ts";

const codesByStatus: Partial<Record<ContentfulStatusCode, string[]>> = {
  400: [
    ...["bad-request", "bad-json", "repository-not-found", "unknown-ref", "unknown-salvage"],
    ...["invalid-input", "not-durable", "bad-command", "path-escape", "not-a-file", "file-refused"],
    "bad-root-file-system",
    ...["not-a-folder", "bad-archive"],
  ],
  401: ["unauthorized"],
  403: ["forbidden", "not-in-installation", "forge-refused"],
  404: [
    "not-found",
    "not-onboarded",
    "file-not-found",
    "unknown-checkpoint",
    "unknown-machine",
    "unknown-actor",
    "unknown-exec",
    "not-parked",
  ],
  408: ["wait-timeout"],
  410: ["event-expired", "preview-gone"],
  405: ["wrong-method"],
  409: [
    ...["already-onboarded", "needs-ref", "needs-recreate", "not-attached"],
    ...[
      "backup-running",
      "actor-done",
      "not-retryable",
      "attach-interrupted",
      "op-refused",
      "stale-fence",
      "stale-run",
      "workspace-busy",
      "workspace-evicted",
      "workspace-lost",
      "workspace-replaced",
      "workspace-stranded",
      "checkpoint-exists",
      "too-many-checkpoints",
      "thread-exists",
      "no-archive",
      "stamp-mismatch",
      "stale-tip",
      "salvage-failed",
      "exec-lost",
      "file-exists",
      "folder-not-empty",
      "not-running",
      "stdin-refused",
    ],
  ],
  413: ["too-large"],
  422: [
    "bad-manifest",
    "empty-repository",
    "source-refused",
    "op-unavailable",
    "turn-failed",
    "turn-aborted",
    "checkout-failed",
    "diff-failed",
    "advance-failed",
    "restore-failed",
    "install-failed",
  ],
  429: ["forge-rate-limited", "mailbox-full", "resident-cap", "resident-full"],
  500: [
    "internal",
    "backup-failed",
    "copy-failed",
    "git-failed",
    "tool-failed",
    "sandbox-failed",
    "sandbox-stuck",
    "attach-timeout",
    "step-timeout",
    "step-interrupted",
  ],
  502: [
    "forge-failed",
    "clone-failed",
    "fetch-failed",
    "git-stalled",
    "submodule-failed",
    "lfs-failed",
    "port-closed",
    "preview-failed",
  ],
  503: [
    "not-serving",
    "not-ready",
    "closed",
    "overloaded",
    "storage-failed",
    "pool-failed",
    "fenced",
    "sandbox-stopped",
    "sandboxes-closed",
    "memory-pressure",
    "disk-pressure",
    "restore-stalled",
    "fork-interrupted",
  ],
};

const statusByCode = new Map(
  Object.entries(codesByStatus).flatMap(([status, codes]) =>
    codes.map((code) => [code, Number(status) as ContentfulStatusCode]),
  ),
);

export function statusOf({ code }: Failure): ContentfulStatusCode {
  // A code of our style that is not listed comes from a hosted machine, which refused an event.
  return statusByCode.get(code) ?? (/^[a-z-]+$/.test(code) ? 422 : 500);
}

export function bodyOf({ code, message, details }: Failure): ErrorBody {
  return { ...details, error: `${code}: ${message}`, code };
}
