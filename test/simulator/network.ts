import { BerthError } from "#berth/actors/error";

/** The refusals after which a client tries again. */
export const passing =
  /^(crashed|closed|fenced|storage-failed|pool-failed|mailbox-full|overloaded)$/;

/** How clients reach the server. */
export class Network {
  /** Each keyed event that was acknowledged, with its number. */
  receipts = [];
  #world;
  #cluster;

  constructor(world, cluster) {
    this.#world = world;
    this.#cluster = cluster;
  }

  /** Waits for a running generation: mostly the newest, sometimes one that has been replaced. */
  async connect() {
    const { random, outside, stormMs } = this.#world;
    for (;;) {
      const running = this.#cluster.generations.filter((each) => each.isAlive && each.actors);
      const generation = random.chance(0.3) ? random.pick(running) : running.at(-1);
      if (generation) return generation;
      await outside.sleep(random.between(1, Math.min(stormMs / 10, 500)));
    }
  }

  /** One try, which gives `{ value }` or `{ code }`. A refusal that is not `expected` fails the run. */
  async call(name, work, { via, expected = passing } = {}) {
    const generation = via ?? (await this.connect());
    this.#world.note(() => `${name}: calls ${generation.name}`);
    try {
      const value = await generation.run(work);
      this.#world.note(() => `${name}: acknowledged${value?.seq ? ` as #${value.seq}` : ""}`);
      return { value };
    } catch (error) {
      const isKnown = passing.test(error.code) || expected.test(error.code);
      if (!(error instanceof BerthError && isKnown)) throw error;
      this.#world.note(() => `${name}: refused, ${error.code}`);
      return { code: error.code };
    }
  }

  /** Sends an event under its name as the key, until it is acknowledged. */
  async send(name, address, event) {
    const { outside, random } = this.#world;
    const work = ({ actors }) => actors.send(address, event, { key: name, input: {} });
    for (let tries = 1; ; tries++) {
      const { value } = await this.call(name, work);
      if (value) {
        this.receipts.push({
          name,
          actor: `${address.machine}/${address.id}`,
          seq: value.seq,
          event,
        });
        return value;
      }
      await outside.sleep(random.spread(50 * 2 ** Math.min(tries, 8)));
    }
  }
}
