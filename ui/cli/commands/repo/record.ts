import { resolve } from "node:path";
import { Option } from "commander";
import type { z } from "zod";
import type { Input, Output } from "../../../../http/client.ts";
import { operations } from "../../../../http/contract/operations.ts";
import { repositoryFields } from "../../../../http/contract/repository-fields.ts";
import { checked, fieldOf, fromText, inputOption, optionFor } from "../../fields.ts";
import { note } from "../../terminal/output.ts";
import { durationOption } from "../duration.ts";

type Change = Omit<Input<"reconfigure">, "resource">;

/** The flags that say what a repository's record holds. */
export interface RecordFlags
  extends Pick<
    Change,
    "residents" | "worktreeTtlDays" | "diskBudgetMb" | "rootFileSystem" | "evictColdest"
  > {
  ref?: string | null;
  install?: string;
  build?: string;
  test?: string;
  mutating?: string[];
  installInput?: string[];
  allowHost?: string[];
  allowSource?: string[];
  timeout?: number;
}

const { shape } = repositoryFields;

/** An empty value means the default. */
function clearable(
  key: string,
  schema: z.ZodNullable,
  valueName?: string,
  parse = (text: string) => text,
): Option {
  const field = { ...fieldOf(schema.unwrap() as z.ZodType), description: schema.description };
  const option = optionFor(key, field, valueName);
  return option.argParser((text) =>
    text === ""
      ? cleared
      : checked(schema, fromText(field, parse(text)), `${option.long} "${text}"`),
  );
}

/** Commander would turn a parser's null into an empty string. */
const cleared = "";

/** An empty value means the empty list. */
function repeatable(flags: string, description: string, item: z.ZodType<string>): Option {
  const option = new Option(flags, `${description}; repeatable`);
  return option.argParser((text, earlier: string[] = []) =>
    text === "" ? earlier : [...earlier, checked(item, text, `${option.long} "${text}"`)],
  );
}

export function recordOptions(): Option[] {
  const { onboard } = operations;
  const commandOptions = ["install", "build", "test"].map(
    (step) => new Option(`--${step} <bash>`, `How to ${step} it; detected by default, "" for none`),
  );
  return [
    clearable("ref", shape.defaultRef, "branch"),
    ...commandOptions,
    repeatable(
      "--mutating <name>",
      "A command that reaches beyond its workspace",
      shape.effects.keyType,
    ),
    repeatable(
      "--install-input <glob>",
      "Files that your install command reads",
      shape.installInputs.unwrap().element,
    ),
    repeatable(
      "--allow-host <host>",
      "A host that its sandboxes may reach",
      shape.allowHosts.element,
    ),
    repeatable(
      "--allow-source <url>",
      "Where its submodules and LFS files may be",
      shape.allowSources.element,
    ),
    inputOption({ input: repositoryFields }, "residents"),
    inputOption(onboard, "evictColdest"),
    clearable("rootFileSystem", shape.rootFileSystem, "path", resolve),
    clearable("worktreeTtlDays", shape.worktreeTtlDays),
    clearable("diskBudgetMb", shape.diskBudgetMb),
    durationOption(onboard.input.shape.provisioningTimeoutMs),
  ];
}

/** `commands` are those that the repository has now, since the API replaces the table whole. */
export function recordFrom(flags: RecordFlags, commands: Change["commands"] = {}): Change {
  const { install, build, test, mutating, installInput } = flags;
  const given = Object.entries({ install, build, test }).filter(([, bash]) => bash !== undefined);
  const orDefault = <Value>(value: Value): Value | null => (value === cleared ? null : value);
  return {
    defaultRef: orDefault(flags.ref),
    commands:
      given.length > 0 ? { ...commands, ...(Object.fromEntries(given) as object) } : undefined,
    effects: mutating && Object.fromEntries(mutating.map((name) => [name, "mutating"])),
    installInputs: installInput?.length === 0 ? null : installInput,
    allowHosts: flags.allowHost,
    allowSources: flags.allowSource,
    residents: flags.residents,
    evictColdest: flags.evictColdest,
    rootFileSystem: orDefault(flags.rootFileSystem),
    worktreeTtlDays: orDefault(flags.worktreeTtlDays),
    diskBudgetMb: orDefault(flags.diskBudgetMb),
    provisioningTimeoutMs: flags.timeout,
  };
}

export function noteEvicted({ evicted = [] }: Pick<Output<"onboard">, "evicted">): void {
  for (const { resource } of evicted) note(`To make room, ${resource} is being offboarded.`);
}
