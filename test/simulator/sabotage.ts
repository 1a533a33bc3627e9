/** A port with some of its methods replaced. */
export const overriding = (port, methods) =>
  new Proxy(port, {
    get: (_, key) => methods[key] ?? port[key]?.bind?.(port) ?? port[key],
  });

/** Changes the stimuli on their way to the turns. */
export const rewriting = (rewrite) => (evaluator) => ({
  evaluate: (tasks) =>
    evaluator.evaluate(
      tasks.map((task) => ({ ...task, stimuli: task.stimuli.map((each) => rewrite(each, task)) })),
    ),
});

const reloading = (rewrite) => (store) =>
  overriding(store, {
    effects: async (...args) => (await store.effects(...args)).flatMap(rewrite),
  });

/**
 * Ways to break the runtime at its ports, each with the scenario that shows it and the invariant
 * that must then fail.
 */
export const sabotages = {
  "writes skip the fence": {
    scenario: "journal",
    invariant: "stale-commit",
    database: (database) =>
      overriding(database, {
        write: (statements) =>
          database.write(statements.filter(({ sql }) => !/INTO fence/.test(sql))),
      }),
  },

  "idempotency keys are forgotten": {
    scenario: "journal",
    invariant: "event-twice",
    evaluator: rewriting((stimulus) => ({ ...stimulus, key: undefined })),
  },

  "timers are not armed again after a restart": {
    scenario: "alarm",
    invariant: "timer-lost",
    store: reloading((effect) => (effect.kind === "timer" ? [] : effect)),
  },

  "timers are armed again too soon": {
    scenario: "alarm",
    invariant: "timer-early",
    store: reloading((effect) => ({ ...effect, dueAt: effect.dueAt - 100 })),
  },

  "steps are not delivered again after a restart": {
    scenario: "job",
    invariant: "stuck",
    store: reloading((effect) => (effect.kind === "step" ? [] : effect)),
  },

  "messages come back from the store in reverse": {
    scenario: "courier",
    invariant: "event-order",
    store: (store) =>
      overriding(store, { effects: async (...args) => (await store.effects(...args)).reverse() }),
  },

  "a commit is acknowledged and not written": {
    scenario: "journal",
    invariant: "event-lost",
    store(store) {
      let commits = 0;
      const nothing = (changes) => ({ ...changes, turns: [] });
      return overriding(store, {
        commit: (changes) => store.commit(++commits === 3 ? nothing(changes) : changes),
      });
    },
  },

  "a result goes to whichever step is awaited": {
    scenario: "job",
    invariant: "stale-result",
    evaluator: rewriting((stimulus, { record }) => {
      const [awaited] = stimulus.kind === "result" ? JSON.parse(record.internals).steps : [];
      return awaited ? { ...stimulus, effect: awaited } : stimulus;
    }),
  },
};
