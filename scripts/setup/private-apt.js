import { mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { outputOf, run } from "./shell.js";

/**
 * Downloads Debian packages and unpacks them in `scratch`. It needs no root and changes nothing
 * else, since apt gets lists and a cache of its own. Signatures are checked as usual.
 * @param {string[]} names
 * @param {string} scratch
 * @param {string} [sources] A source list to use instead of the host's.
 * @returns {string} The root of the packages' files.
 */
export function unpackPackages(names, scratch, sources) {
  const settings = [
    `Dir::State::Lists "${scratch}/lists";`,
    `Dir::Cache "${scratch}/cache";`,
    `APT::Sandbox::User "${userInfo().username}";`,
    'Acquire::Languages "none";',
    // The host's hooks act on the host's own lists.
    "#clear APT::Update;",
  ];
  if (sources) {
    writeFileSync(join(scratch, "sources.list"), sources);
    settings.push(
      `Dir::Etc::SourceList "${scratch}/sources.list";`,
      'Dir::Etc::SourceParts "/dev/null";',
    );
  }
  writeFileSync(join(scratch, "apt.conf"), `${settings.join("\n")}\n`);
  for (const folder of ["lists/partial", "cache"])
    mkdirSync(join(scratch, folder), { recursive: true });

  const aptGet = ["apt-get", "-qq", "-c", "apt.conf"];
  run([...aptGet, "update"], scratch);
  run([...aptGet, "download", ...names], scratch);
  const archives = readdirSync(scratch).filter((file) => file.endsWith(".deb"));
  for (const archive of archives) run(["dpkg-deb", "--extract", archive, "files"], scratch);
  return join(scratch, "files");
}

/**
 * A source list for a Debian release's backports, on the mirror that the host already uses.
 * @param {string} codename
 */
export function backportsSources(codename) {
  const format = ["--format", "$(RELEASE) $(REPO_URI)"];
  const targets = outputOf(["apt-get", "indextargets", "--no-release-info", ...format]) ?? "";
  const mirrors = new Map(
    targets
      .split("\n")
      .reverse()
      .map((line) => /** @type {[string, string]} */ (line.split(" "))),
  );
  // Vendors also publish under the bare codename, so it is the last resort.
  const mirror = [`${codename}-backports`, `${codename}-updates`, codename]
    .map((suite) => mirrors.get(suite))
    .find(Boolean);
  if (!mirror) throw new Error(`apt has no source for ${codename}.`);
  const keyring = "/usr/share/keyrings/debian-archive-keyring.gpg";
  return `deb [signed-by=${keyring}] ${mirror} ${codename}-backports main\n`;
}
