import type { HostPrograms } from "../../roots/host-programs.ts";
import { type Ecosystem, type Source, sourceAt, wordsOf } from "./ecosystem.ts";

const passedOn = ["GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE"];

/** Go's module proxies and its checksum database, as `go env` gives them. */
export function readGo(env: NodeJS.ProcessEnv, { go }: HostPrograms): Ecosystem {
  const settings = go ?? env;
  const sources: Source[] = [];
  function add(address: string): string {
    if (/^(direct|off)$|^file:/.test(address)) return address;
    const source = sourceAt(address.includes("://") ? address : `https://${address}`, env);
    if (source) sources.push(source);
    return source?.url ?? "off";
  }
  const GOPROXY = settings.GOPROXY?.replace(/[^,|\s]+/g, add);
  // `name+key`, and then its address if that is not the name.
  const [database, address] = wordsOf(settings.GOSUMDB);
  const databaseAddress = database && add(address ?? database.replace(/\+.*/, ""));
  const variables = {
    ...Object.fromEntries(passedOn.map((name) => [name, settings[name]])),
    ...(address && { GOSUMDB: `${database} ${databaseAddress}` }),
    GOPROXY,
    // Go would make its cache read-only, and `rm -r` fail on it.
    GOFLAGS: "-modcacherw",
  };
  return {
    sources,
    files: {},
    env: Object.fromEntries(
      Object.entries(variables).filter(([, value]) => value),
    ) as Ecosystem["env"],
    certificateFiles: [],
  };
}
