import { createPrivateKey, type KeyObject } from "node:crypto";
import { BerthError } from "../../../actors/error.ts";

const pemForm = /-----BEGIN ((?:RSA )?PRIVATE KEY)-----([\w+/=\s]+)-----END \1-----/;

/**
 * A GitHub App's key as PKCS #8. On its way through editors, `.env` files and secret stores, the
 * lines of a key get other endings, escapes or none at all, so only what they hold is read.
 */
export function appKeyFrom(text: string, place: string): string {
  const [, label, body = ""] = pemForm.exec(text.replace(/\\+[nr]/g, "\n")) ?? [];
  const key = label && parsed(label, body);
  if (key && key.asymmetricKeyType === "rsa") {
    return key.export({ type: "pkcs8", format: "pem" }).toString();
  }
  const problem = text.includes("\0")
    ? "is not UTF-8 text"
    : text.includes("ENCRYPTED")
      ? "has a passphrase"
      : "is not a whole RSA private key in PEM form";
  const advice = 'Use the .pem file from "Generate a private key" in the App\'s settings.';
  throw new BerthError("invalid-settings", `${place} ${problem}. ${advice}`);
}

function parsed(label: string, body: string): KeyObject | undefined {
  const type = label.startsWith("RSA") ? "pkcs1" : "pkcs8";
  try {
    return createPrivateKey({ key: Buffer.from(body, "base64"), format: "der", type });
  } catch {
    return undefined;
  }
}
