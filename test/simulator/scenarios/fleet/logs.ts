import { dayMs } from "./server.ts";

/** What must hold all along the logs of the server's machines. */
export function checkLogs(world, history, settings) {
  const checks = { registry: checkCap, resident: checkRebuilds, binding: checkOwners };
  for (const actor of history) checks[actor.machine]?.(world, actor, settings);
}

function checkCap(world, { log }, { residentCap }) {
  for (const { seq, context } of log) {
    const used = Object.values(context.slots).reduce((sum, count) => sum + count, 0);
    world.check("cap", used <= residentCap, `#${seq} has ${used} of ${residentCap} residents`);
  }
}

function checkRebuilds(world, { name, log }, { rebuildsPerDay }) {
  let rebuilds = [];
  for (const [index, { at, seq, event, value }] of log.entries()) {
    const wasDown = log[index - 1]?.tags.includes("down");
    if (["register", "rebuild", "reset"].includes(event.type)) rebuilds = [];
    else if (wasDown && value.registered === "rebuilding") {
      rebuilds = [...rebuilds.filter((then) => then + dayMs > at), at];
      world.count("automatic rebuilds");
      const message = `${name} rebuilt itself ${rebuilds.length} times in a day, at #${seq}`;
      world.check("rebuilds", rebuilds.length <= rebuildsPerDay, message);
    }
  }
}

/** Follows each run from what its callers sent, and not from what the binding made of that. */
function checkOwners(world, { name, log, last }, { worktreeTtlDays }) {
  let owner = null;
  for (const [index, { at, seq, event, value, context, tags }] of log.entries()) {
    const before = log[index - 1];
    const isOwn = ({ runId }) => runId === undefined || runId === owner?.runId;
    const { call } = context;

    if (value.releasing === "salvaging" && before.value.releasing !== "salvaging") {
      const cause = call.removal?.cause ?? call.type;
      world.count(`removals by ${cause}`);
      const isAsked = cause === "detach" ? isOwn(call) : ["attach", "release"].includes(cause);
      const message = `${name} lost its workspace to ${cause} at #${seq}, in ${owner?.runId}`;
      world.check("live-owner", isAsked || !(at < owner?.until), message);
    }

    const attach = [event, before?.context.call].find((each) => each?.type === "attach");
    const isBound = attach && tags.includes("settled") && !context.outcome.failure;
    const isTaken = before?.tags.includes("settled") && context.call?.type === event.type;
    if (context.workspace?.id !== before?.context.workspace?.id) owner = null;
    else if (event.type === "detach" && isTaken && isOwn(event)) owner = null;
    else if (event.type === "fence" && context.fence !== before.context.fence) {
      if (event.runId !== owner?.runId) owner = null;
    } else if (event.type === "deadline" && context.run?.endsAt === at + event.remainingMs) {
      owner = { runId: event.runId, until: at + event.remainingMs };
    } else if (isBound && context.run?.endsAt === null && attach.request.runId) {
      owner = { runId: attach.request.runId, until: at + Math.floor(worktreeTtlDays * dayMs) };
    }
  }
  world.check("stuck", !last.context.workspace, `${name} outlives its repository`);
}
