import { z } from "zod";
import { bytes, operation } from "./operation.ts";

export const metrics = operation({
  method: "GET",
  path: "/metrics",
  scope: "read",
  summary: "Show the server's metrics, in Prometheus's text format",
  reply: "bytes",
  mediaType: "text/plain; version=0.0.4; charset=utf-8",
  input: z.object({}),
  output: bytes,
});
