import { Argument, type Command, Option } from "commander";
import { operations } from "../../../http/contract/operations.ts";
import { isOutOfReach } from "../../../http/previews/address.ts";
import { connect } from "../connect.ts";
import { checked, inputOption, usageError } from "../fields.ts";
import { note, report } from "../terminal/output.ts";
import { repoArgument, subcommand } from "./subcommand.ts";
import { openThread, type ThreadFlags, threadOption } from "./thread-call.ts";

interface PortFlags extends ThreadFlags {
  path?: string;
  listen?: number;
}

const { preview } = operations;
const { port: portField } = preview.input.shape;

export function addPortCommand(program: Command): void {
  subcommand(program, "port", "Open a port of a thread's workspace to your browser", [
    repoArgument(),
    new Argument("<port>", portField.description).argParser((text) => portIn(text, "<port>")),
    threadOption(),
    inputOption(preview, "path"),
    new Option(
      "--listen <port>",
      "Forward from this port of this machine, until Ctrl-C; 0 picks a free one",
    ).argParser((text) => (text === "0" ? 0 : portIn(text, "--listen"))),
  ]).action(openPort);
}

function portIn(text: string, place: string): number {
  if (!/^\d+$/.test(text)) throw usageError(`${place} "${text}" must be a number, such as 3000.`);
  return checked(portField, Number(text), `${place} "${text}"`);
}

async function openPort(repo: string, port: number, flags: PortFlags): Promise<void> {
  const { client, thread } = await openThread(repo, flags);
  const granted = await client.preview({ ...thread, port, path: flags.path });
  const server = new URL((await connect(flags)).url);
  const origin = new URL(granted.url);
  const listen = flags.listen ?? (isOutOfReach(origin, server) ? 0 : undefined);
  let { url } = granted;
  if (listen !== undefined) {
    const { forwardPreview } = await import("../../../http/previews/forwarder.ts");
    url = await forwardPreview(server, origin.hostname, listen);
  }
  const link = granted.link.replace(granted.url, url);
  report(flags, { ...granted, url, link }, link);
  const until = new Date(granted.linkExpiresAt).toLocaleTimeString();
  if (!flags.json) note(`Open this link by ${until}. For a program, --json gives a bearer.`);
  if (listen !== undefined) note(`Forwarding ${url} until Ctrl-C.`);
}
