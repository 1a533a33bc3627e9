import { BerthError } from "../../actors/error.ts";
import { heartbeatMs } from "../contract/limits.ts";

/** A failure that may pass. */
export interface Setback {
  /** The server was not heard from. */
  isOutage: boolean;
  /** The call may have taken effect. */
  isUncertain: boolean;
}

/** The server turned the call away before it did anything. */
const refusals = new Set([
  ...["not-ready", "draining", "not_host", "not-host", "circuit-open"],
  ...["resident-full", "mailbox-full", "overloaded", "memory-pressure", "disk-pressure"],
]);

/** The server, or the sandbox, ended under the call. */
const interruptions = new Set([
  ...["closed", "fenced", "storage-failed", "pool-failed", "step-interrupted"],
  ...["sandbox-stopped", "sandboxes-closed", "fork-interrupted"],
]);

/** What a proxy answers for a server that is away. */
const gatewayStatuses = new Set([502, 503, 504]);

/** Undefined for a failure that waiting will not cure. */
export function setbackOf(error: unknown): Setback | undefined {
  if (!(error instanceof BerthError)) return undefined;
  const { code, details } = error;
  if (refusals.has(code)) return { isOutage: false, isUncertain: false };
  if (interruptions.has(code)) return { isOutage: false, isUncertain: true };
  if (code === "connection-lost") return { isOutage: true, isUncertain: true };
  if (code === "unexpected-answer" && gatewayStatuses.has(Number(details?.status))) {
    return { isOutage: true, isUncertain: true };
  }
  if (code !== "unreachable") return undefined;
  const { code: cause = "", syscall = "connect" } = (error.cause ?? {}) as SystemFailure;
  if (/CERT|SSL|TLS|SIGNATURE|EPROTO|^HPE_/.test(cause)) return undefined;
  return { isOutage: true, isUncertain: syscall !== "connect" && syscall !== "getaddrinfo" };
}

interface SystemFailure {
  code?: string;
  syscall?: string;
}

/** An attempt that failed after `tookMs` was at work until it was cut, or fell silent. */
function idleMsOf(tookMs: number, { code, details }: BerthError): number {
  const wasCut = code === "connection-lost" || interruptions.has(code);
  return wasCut ? Number(details?.silentMs ?? 0) : tookMs;
}

/** If so, its failure is a new outage. */
export function wasLongAtWork(tookMs: number, error: BerthError): boolean {
  return tookMs - idleMsOf(tookMs, error) > heartbeatMs;
}

/** The time that a call has waited, once an attempt has failed. */
export function waitedAfter(waitedMs: number, tookMs: number, error: BerthError): number {
  return (wasLongAtWork(tookMs, error) ? 0 : waitedMs) + idleMsOf(tookMs, error);
}

const firstPauseMs = 25;

/** Short, since this much is added to the pause of a restart. */
const longestPauseMs = 2000;

/** A quarter of the time waited so far, spread so that callers who failed together part ways. */
export function pauseAfter(waitedMs: number, random = Math.random()): number {
  const pauseMs = Math.min(Math.max(waitedMs / 4, firstPauseMs), longestPauseMs);
  return pauseMs * (0.5 + random / 2);
}
