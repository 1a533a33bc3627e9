import { type Context, Hono } from "hono";
import type { Logger } from "pino";
import { BerthError, toFailure } from "../../actors/error.ts";
import type { Operation } from "../contract/operation.ts";
import { type OperationName, operations } from "../contract/operations.ts";
import type { Settings } from "../contract/settings.ts";
import { webhook } from "../contract/webhook.ts";
import type { Call } from "../handlers/handler.ts";
import { build, handlers } from "../handlers/index.ts";
import { receiveDelivery } from "../handlers/webhook.ts";
import { authorizer } from "./bearers.ts";
import { bytesReply } from "./bytes-reply.ts";
import { CallTimer } from "./call-timer.ts";
import { deliveryReader } from "./deliveries.ts";
import { bodyOf, statusOf } from "./errors.ts";
import { inputOf } from "./input.ts";
import { type Explain, slowReply, streamReply } from "./replies.ts";

/** A route for each operation: bearer, input, handler, reply. */
export function createApp(
  services: Omit<Call, "settings" | "request">,
  settings: Settings,
  log: Logger,
): Hono {
  const app = new Hono();
  const authorize = authorizer(settings);

  const explainer =
    (c: Context): Explain =>
    (thrown) => {
      const failure = toFailure(thrown);
      const isOurs = statusOf(failure) === 500 && !c.req.raw.signal.aborted;
      if (isOurs) log.error({ event: "call", err: thrown, path: c.req.path }, "A call failed");
      return failure;
    };

  for (const [name, operation] of Object.entries(operations) as [OperationName, Operation][]) {
    const handler = handlers[name] as (input: unknown, call: Call) => never;
    app.on(operation.method, operation.path, async (c) => {
      const timer = new CallTimer(services.metrics, name, c.req.raw);
      let answer: never;
      try {
        if (operation.scope !== "open") authorize(c.req.header("authorization"), operation.scope);
        const input = await inputOf(operation, c);
        if (operation.needsAdmin?.(input as never))
          authorize(c.req.header("authorization"), "admin");
        answer = timer.watch(
          handler(input, { request: c.req.raw, settings, ...services }),
          operation.status,
        );
      } catch (thrown) {
        timer.fail(thrown);
        throw thrown;
      }
      if (operation.reply === "bytes") return bytesReply(c, operation, answer, explainer(c));
      if (operation.reply === "slow") return slowReply(c, operation, answer, explainer(c));
      if (operation.reply === "stream") return streamReply(c, answer, explainer(c));
      return c.json(await answer, operation.status ?? 200);
    });
  }

  const readDelivery = deliveryReader(settings.webhookSecret);
  app.post(webhook.path, async (c) => {
    const answer = await receiveDelivery(await readDelivery(c.req.raw), services);
    log.info(
      { event: "webhook", kind: answer.event, refreshing: answer.refreshing },
      "A forge called",
    );
    return c.json(answer, 202);
  });

  app.get("/openapi.json", async (c) => {
    authorize(c.req.header("authorization"));
    const { openApiDocument } = await import("./openapi.ts");
    return c.json(openApiDocument(build.version));
  });

  app.notFound((c) => {
    authorize(c.req.header("authorization"));
    const other = [...Object.values(operations), webhook].find(({ path }) => path === c.req.path);
    if (!other) throw new BerthError("not-found", "No such call. /openapi.json lists them all.");
    c.header("Allow", other.method);
    throw new BerthError("wrong-method", `${other.path} takes ${other.method}.`);
  });

  app.onError((thrown, c) => {
    const failure = explainer(c)(thrown);
    if (failure.code === "unauthorized") c.header("WWW-Authenticate", "Bearer");
    return c.json(bodyOf(failure), statusOf(failure));
  });

  return app;
}
