import { createPrivateKey, KeyObject, webcrypto } from "node:crypto";
import { readFile, rename, writeFile } from "node:fs/promises";
import { isIP } from "node:net";
import { join } from "node:path";

const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const issuer = "CN=Berth egress";
const dayMs = 24 * 60 * 60 * 1000;
const validityMs = 20 * 365 * dayMs;

/** A certificate and its private key, in PEM. */
export interface Identity {
  cert: string;
  key: string;
}

/**
 * The certificate authority that lets the proxy answer for a registry. Only this folder's
 * sandboxes trust it. It is kept, since they outlive the server.
 */
export async function openAuthority(folder: string): Promise<Identity> {
  const path = join(folder, "authority.json");
  const kept = await readFile(path, "utf8").catch(() => undefined);
  if (kept) return JSON.parse(kept);
  const authority = await issue();
  await writeFile(`${path}.draft`, JSON.stringify(authority), { mode: 0o600, flush: true });
  await rename(`${path}.draft`, path);
  return authority;
}

/** Makes a server's identity, signed by an authority, or else a new authority. */
export async function issue(server?: { host: string; authority: Identity }): Promise<Identity> {
  // Slow to load, and most servers never need it.
  const x509 = await import("@peculiar/x509");
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const extensions = server
    ? [
        new x509.SubjectAlternativeNameExtension([
          { type: isIP(server.host) ? "ip" : "dns", value: server.host },
        ]),
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
        await x509.AuthorityKeyIdentifierExtension.create(
          new x509.X509Certificate(server.authority.cert).publicKey,
        ),
      ]
    : [
        new x509.BasicConstraintsExtension(true, 0, true),
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
        await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
      ];
  const certificate = await x509.X509CertificateGenerator.create({
    issuer,
    subject: server ? "CN=Berth registry proxy" : issuer,
    notBefore: new Date(Date.now() - dayMs),
    notAfter: new Date(Date.now() + validityMs),
    signingAlgorithm: algorithm,
    publicKey: keys.publicKey,
    signingKey: server ? await signingKeyOf(server.authority) : keys.privateKey,
    extensions,
  });
  const key = KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" }).toString();
  return { cert: certificate.toString("pem"), key };
}

function signingKeyOf({ key }: Identity): Promise<webcrypto.CryptoKey> {
  const der = createPrivateKey(key).export({ type: "pkcs8", format: "der" });
  return webcrypto.subtle.importKey("pkcs8", der, algorithm, false, ["sign"]);
}
