import { Option } from "commander";
import { z } from "zod";
import { BerthError } from "../../actors/error.ts";

/** What the CLI knows of one key of a schema: enough to offer it as a flag and read it as text. */
export type Field = z.core.JSONSchema.JSONSchema;

export function fieldOf(schema: z.ZodType): Field {
  return z.toJSONSchema(schema, { io: "input" });
}

/** `logLevel` is `log-level`. */
export function kebabCase(key: string): string {
  return key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
}

/** The flag of a field. Its default is only shown, since applying it is the schema's job. */
export function optionFor(key: string, field: Field, valueName?: string): Option {
  const flag = `--${kebabCase(key)}`;
  const fallback = field.default === undefined ? "" : ` (default: ${field.default})`;
  const choices = field.enum ? `: ${field.enum.join(", ")}` : "";
  const value = valueName ?? (field.type === "integer" ? "number" : (field.format ?? "value"));
  return new Option(
    field.type === "boolean" ? flag : `${flag} <${value}>`,
    `${field.description}${choices}${fallback}`,
  );
}

/** The value that a person means by `text`. What does not fit is left for the schema to refuse. */
export function fromText(field: Field, text: string): unknown {
  const lowerCase = text.toLowerCase();
  if (field.enum) return field.enum.find((choice) => choice === lowerCase) ?? text;
  if (field.type === "boolean" && /^(true|false)$/.test(lowerCase)) return lowerCase === "true";
  if (field.type === "number" && /^\d*\.?\d+$/.test(text)) return Number(text);
  if (field.type === "integer" && /^[+-]?\d+(_\d{3})*$/.test(text)) {
    return Number(text.replaceAll("_", ""));
  }
  return text;
}

/** Words zod's complaints so that they can follow a name: "--port must be at most 65535". */
export const complaint: z.core.$ZodErrorMap = (issue) => {
  const unit = issue.origin === "string" ? " characters long" : "";
  switch (issue.code) {
    case "invalid_type":
      return /^(int|number)$/.test(issue.expected)
        ? `must be a whole number, not ${JSON.stringify(issue.input)}`
        : `must be a ${issue.expected}`;
    case "invalid_value":
      return `must be one of ${issue.values.join(", ")}, not ${JSON.stringify(issue.input)}`;
    case "invalid_format":
      return `must be a valid ${issue.format}`;
    case "too_big":
      return `must be at most ${issue.maximum}${unit}`;
    case "too_small":
      return issue.input === "" ? "must not be empty" : `must be at least ${issue.minimum}${unit}`;
    default:
      return undefined;
  }
};

/** Adds a full stop, except after a list of allowed punctuation, where it would read as one more. */
export function sentence(text: string): string {
  return text.replace(/[^.?-]$/, "$&.");
}

export function usageError(message: string): BerthError {
  return new BerthError("usage", message);
}

/** Checks an argument here, where the error can call it what the user called it. */
export function checked<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  name: string,
): z.output<Schema> {
  const result = schema.safeParse(value, { error: complaint });
  if (result.success) return result.data;
  throw usageError(sentence(`${name} ${result.error.issues[0]?.message}`));
}

/** The flag for one field of an operation's input, checked by that field's schema. */
export function inputOption<Shape extends Record<string, z.ZodType>>(
  { input }: { input: z.ZodObject<Shape> },
  key: keyof Shape & string,
  { as = key, valueName }: { as?: string; valueName?: string } = {},
): Option {
  const schema = input.shape[key] as z.ZodType;
  const field = fieldOf(schema);
  const option = optionFor(as, field, valueName);
  if (option.isBoolean()) return option;
  return option.argParser((text) =>
    checked(schema, fromText(field, text), `${option.long} "${text}"`),
  );
}
