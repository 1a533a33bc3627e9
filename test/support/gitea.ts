import { spawn } from "node:child_process";
import { once } from "node:events";
import { chownSync, copyFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir, userInfo } from "node:os";
import { join } from "node:path";
import { giteaProgram } from "../../scripts/setup/test-gitea.js";
import { freePort, until } from "./berth.ts";

const user = { name: "acme", password: "a-long-test-password" };

/** Gitea does not run as root. */
const account =
  process.getuid?.() === 0 ? { username: "nobody", uid: 65534, gid: 65534 } : userInfo();

/** Pages hold two items, so that every list of a test has several. */
const configuration = (folder: string, port: number, sshPort: number) => `
RUN_USER = ${account.username}
WORK_PATH = ${folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = ${port}
ROOT_URL = http://127.0.0.1:${port}/
START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_USER = git
SSH_DOMAIN = 127.0.0.1
SSH_LISTEN_HOST = 127.0.0.1
SSH_PORT = ${sshPort}
SSH_SERVER_HOST_KEYS = ssh/gitea.ed25519
LFS_START_SERVER = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = MEMORY
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
ENABLED = false
JWT_SIGNING_ALGORITHM = HS256
[api]
MAX_RESPONSE_ITEMS = 2
[webhook]
ALLOWED_HOST_LIST = loopback
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[actions]
ENABLED = false
[cron.update_checker]
ENABLED = false
[i18n]
LANGS = en-US
NAMES = English
[log]
LEVEL = Warn
`;

/** A real Gitea on loopback, with the user `acme`. Call `stop` at the end. */
export async function startGitea() {
  const [port, sshPort] = await Promise.all([freePort(), freePort()]);
  const url = `http://127.0.0.1:${port}`;
  // Its account may not be able to enter this checkout, or the tests' scratch folder.
  const folder = mkdtempSync(join(tmpdir(), "berth-gitea-"));
  const [program, settings] = [join(folder, "gitea"), join(folder, "app.ini")];
  copyFileSync(giteaProgram, program);
  writeFileSync(settings, configuration(folder, port, sshPort));
  for (const path of [folder, settings]) chownSync(path, account.uid, account.gid);

  const server = spawn("setpriv", ["--pdeathsig", "KILL", program, "web", "--config", settings], {
    cwd: folder,
    uid: account.uid,
    gid: account.gid,
    env: { PATH: process.env.PATH, HOME: folder, USER: account.username },
  });
  const exited = once(server, "exit");
  let log = "";
  for (const output of [server.stdout, server.stderr]) {
    output.on("data", (chunk) => {
      log = (log + chunk).slice(-20_000);
    });
  }
  await until(() => {
    if (server.exitCode !== null) throw new Error(`Gitea exited:\n${log}`);
    return fetch(`${url}/api/healthz`).catch(() => false);
  });

  const { name, password } = user;
  const form = { user_name: name, email: "acme@example.com", password, retype: password };
  await fetch(`${url}/user/sign_up`, { method: "POST", body: new URLSearchParams(form) });

  /** A call of its API as `acme`, which must succeed. */
  async function api(method: string, path: string, body?: object) {
    const response = await fetch(`${url}/api/v1${path}`, {
      method,
      headers: {
        authorization: `Basic ${btoa(`${name}:${password}`)}`,
        "content-type": "application/json",
      },
      body: JSON.stringify(body),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}\n${log}`);
    return text ? JSON.parse(text) : undefined;
  }

  return {
    url,
    sshPort,
    api,

    async token(...scopes: string[]): Promise<string> {
      const request = { name: crypto.randomUUID(), scopes };
      return (await api("POST", `/users/${name}/tokens`, request)).sha1;
    },

    /** A private repository of `acme`, with one commit on `main`. */
    async repository(repositoryName: string) {
      const made = await api("POST", "/user/repos", {
        name: repositoryName,
        private: true,
        auto_init: true,
        readme: "Default",
        default_branch: "main",
      });
      const call = (method: string, path: string, body?: object) =>
        api(method, `/repos/${made.full_name}${path}`, body);
      return {
        url: made.clone_url as string,
        sshUrl: made.ssh_url as string,
        api: call,
        /** Adds a file to `main`, or to a new branch from it. Returns the commit. */
        async commit(path: string, newBranch?: string): Promise<string> {
          const change = { content: btoa(path), branch: "main", new_branch: newBranch };
          return (await call("POST", `/contents/${path}`, change)).commit.sha;
        },
      };
    },

    async stop() {
      server.kill("SIGKILL");
      await exited;
      rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}

export type Gitea = Awaited<ReturnType<typeof startGitea>>;
