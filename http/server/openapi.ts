import { OpenAPIHono, type RouteConfig } from "@hono/zod-openapi";
import { errorBody } from "../contract/fields.ts";
import { bytes, type Operation } from "../contract/operation.ts";
import { operations } from "../contract/operations.ts";
import { webhook } from "../contract/webhook.ts";

const replies = {
  json: "The answer.",
  slow: "The answer. A long call sends spaces first, and then a failure too has status 200.",
  stream: "Server-sent events, each with one such document. A failure is the event `error`.",
  bytes: "The content. A failure midway breaks the connection.",
};

const failure = {
  description: "An error.",
  content: { "application/json": { schema: errorBody } },
};

const webhookRoute: RouteConfig = {
  operationId: "webhook",
  method: "post",
  path: webhook.path,
  summary: webhook.summary,
  security: [],
  request: {
    headers: webhook.headers,
    body: {
      required: true,
      content: {
        "application/json": { schema: webhook.payload },
        "application/x-www-form-urlencoded": { schema: webhook.form },
      },
    },
  },
  responses: {
    202: { description: replies.json, content: { "application/json": { schema: webhook.output } } },
    default: failure,
  },
};

export function openApiDocument(version: string): object {
  const api = new OpenAPIHono();
  const { openAPIRegistry: registry } = api;
  registry.registerComponent("securitySchemes", "bearer", { type: "http", scheme: "bearer" });
  for (const [name, operation] of Object.entries(operations)) {
    registry.registerPath(routeOf(name, operation));
  }
  registry.registerPath(webhookRoute);
  return api.getOpenAPI31Document({ openapi: "3.1.0", info: { title: "Berth", version } });
}

function requestOf({ method, input, contentType }: Operation): RouteConfig["request"] {
  if (method === "GET") return { query: input };
  const [type, schema] = contentType ? [contentType, bytes] : ["application/json", input];
  const body = { required: true, content: { [type]: { schema } } };
  return contentType ? { query: input.omit({ content: true }), body } : { body };
}

function routeOf(operationId: string, operation: Operation): RouteConfig {
  const { method, path, scope, summary, output, reply, status = 200 } = operation;
  const type =
    reply === "stream" ? "text/event-stream" : (operation.mediaType ?? "application/json");
  return {
    operationId,
    method: method === "GET" ? "get" : "post",
    path,
    summary,
    security: scope === "open" ? [] : [{ bearer: [scope] }],
    request: requestOf(operation),
    responses: {
      [status]: { description: replies[reply], content: { [type]: { schema: output } } },
      default: failure,
    },
  };
}
