/** All the chance in a run, from one seed. */
export class Random {
  #state;

  constructor(seed) {
    this.#state = Math.imul(seed, 0x2c1b3c6d);
  }

  /** In [0, 1): a counter, scrambled by MurmurHash3's finalizer. */
  next() {
    this.#state = (this.#state + 0x9e3779b9) | 0;
    let bits = Math.imul(this.#state ^ (this.#state >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  }

  chance(probability) {
    return this.next() < probability;
  }

  /** A whole number, with both ends included. */
  between(least, most) {
    return least + Math.floor(this.next() * (most - least + 1));
  }

  /** From 0 to `most`, with every order of magnitude as likely as any other. */
  spread(most) {
    return Math.floor((most + 2) ** this.next()) - 1;
  }

  pick(choices) {
    return choices[this.between(0, choices.length - 1)];
  }
}
