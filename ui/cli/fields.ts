import { Option } from "commander";
import { z } from "zod";

/** What the CLI knows of one key of a schema: enough to offer it as a flag and read it as text. */
export type Field = z.core.JSONSchema.JSONSchema;

export function fieldsOf<Schema extends z.ZodObject>(
  schema: Schema,
): Record<keyof Schema["shape"] & string, Field> {
  const { properties } = z.toJSONSchema(schema, { io: "input" }) as Field;
  return properties as Record<string, Field>;
}

/** `logLevel` is `log-level`. */
export function kebabCase(key: string): string {
  return key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
}

/** The flag of a field. Its default is only shown, since applying it is the schema's job. */
export function optionFor(key: string, field: Field): Option {
  const flag = `--${kebabCase(key)}`;
  const fallback = field.default === undefined ? "" : ` (default: ${field.default})`;
  const choices = field.enum ? `: ${field.enum.join(", ")}` : "";
  const value = field.type === "integer" ? "number" : (field.format ?? "value");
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
      return `must be ${/^(int|number)$/.test(issue.expected) ? "a whole number" : `a ${issue.expected}`}`;
    case "invalid_value":
      return `must be one of ${issue.values.join(", ")}`;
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
