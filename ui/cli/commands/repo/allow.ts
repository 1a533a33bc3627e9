import { Argument, type Command, Option } from "commander";
import { allowedHost } from "../../../../http/contract/fields.ts";
import { operations } from "../../../../http/contract/operations.ts";
import { connect } from "../../connect.ts";
import { checked } from "../../fields.ts";
import { findRepository } from "../../repository/find.ts";
import { report } from "../../terminal/output.ts";
import { type CommonFlags, repoArgument, subcommand } from "../subcommand.ts";

export function addAllowCommand(repo: Command): void {
  subcommand(repo, "allow", operations.allow.summary, [
    repoArgument(),
    new Argument("[host...]", "example.com, *.example.com:8443 or 10.1.0.0/16; none lists them"),
    new Option("--remove", "Take them away instead"),
  ]).action(allow);
}

async function allow(
  text: string,
  given: string[],
  flags: CommonFlags & { remove?: boolean },
): Promise<void> {
  const hosts = given.map((host) => checked(allowedHost, host, `"${host}"`));
  const { client } = await connect(flags);
  const resource = await findRepository(client, text);
  const { allowHosts } = await (hosts.length > 0
    ? client.allow({ resource, hosts, remove: flags.remove })
    : client.record({ resource }));
  const reached = ["the package registries", ...allowHosts].join("\n  ");
  report(flags, { allowHosts }, `The sandboxes of ${resource} may reach:\n  ${reached}`);
}
