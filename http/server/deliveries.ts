import { createHmac, timingSafeEqual } from "node:crypto";
import { BerthError } from "../../actors/error.ts";
import { type Delivery, webhook } from "../contract/webhook.ts";
import { checked, parsedJson, tooLarge } from "./input.ts";

/** Anyone can send a body, and it is held until its signature is checked. This bounds them all. */
const maxHeldBytes = 3 * webhook.maxBodyBytes;

/** Forges give up sooner, so a slower sender only takes up room. */
const bodyTimeoutMs = 30_000;

const formStart = "payload=";
const [plus, space] = [0x2b, 0x20];

/** Reads a forge's delivery. Its JSON is not parsed unless the signature holds. */
export function deliveryReader(secret?: string): (request: Request) => Promise<Delivery> {
  let heldBytes = 0;

  async function bodyOf(request: Request): Promise<Buffer> {
    const { maxBodyBytes } = webhook;
    if (Number(request.headers.get("content-length")) > maxBodyBytes) throw tooLarge(maxBodyBytes);
    const chunks: Uint8Array[] = [];
    let bytes = 0;
    const write = (chunk: Uint8Array): void => {
      bytes += chunk.length;
      heldBytes += chunk.length;
      if (bytes > maxBodyBytes) throw tooLarge(maxBodyBytes);
      if (heldBytes > maxHeldBytes) {
        throw new BerthError("overloaded", "Too many deliveries at once. Send this one again.");
      }
      chunks.push(chunk);
    };
    try {
      const options = { signal: AbortSignal.timeout(bodyTimeoutMs), preventCancel: true };
      await request.body?.pipeTo(new WritableStream({ write }), options);
      return Buffer.concat(chunks);
    } catch (error) {
      if (error instanceof BerthError) throw error;
      throw new BerthError("bad-request", "The body did not arrive whole. Send it again.");
    } finally {
      heldBytes -= bytes;
    }
  }

  return async (request) => {
    if (!secret) {
      const message = "This server takes no webhooks. Set webhookSecret, and give it to the forge.";
      throw new BerthError("forbidden", message);
    }
    const header = request.headers.get("x-hub-signature-256") ?? "";
    const [, offered] = /^sha256=([\da-f]{64})$/i.exec(header) ?? [];
    if (!offered) throw badSignature("has no X-Hub-Signature-256");
    const body = await bodyOf(request);
    const document = documentIn(body);
    // GitHub signs a form as it is sent, and Gitea the document in it.
    if (![...new Set([body, document])].some((bytes) => isSigned(bytes, secret, offered))) {
      throw badSignature("does not match its signature");
    }
    return {
      event: (request.headers.get("x-github-event") ?? "").slice(0, 100),
      payload: checked(webhook.payload, parsedJson(document.toString())),
    };
  };
}

function isSigned(body: Buffer, secret: string, offered: string): boolean {
  const expected = createHmac("sha256", secret).update(body).digest();
  return timingSafeEqual(expected, Buffer.from(offered, "hex"));
}

/** The body, or the one field of a form. */
function documentIn(body: Buffer): Buffer {
  if (body.toString("latin1", 0, formStart.length) !== formStart) return body;
  const field = body.subarray(formStart.length).map((byte) => (byte === plus ? space : byte));
  try {
    return Buffer.from(decodeURIComponent(field.toString()));
  } catch {
    return body;
  }
}

function badSignature(problem: string): BerthError {
  const advice = "Give the forge's webhook the same secret as webhookSecret.";
  return new BerthError("unauthorized", `The delivery ${problem}. ${advice}`);
}
