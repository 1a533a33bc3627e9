import type { BindingContext } from "../../machines/binding/context.ts";
import type { RefChoice } from "../../machines/binding/decide-ref.ts";
import { present } from "../../machines/narrowing.ts";
import { checkedBinding, failureOf } from "./checks.ts";
import { policyOf } from "./options.ts";
import type { Parts } from "./parts.ts";
import { type AttachCall, planAttach } from "./plan-attach.ts";

export interface Attached {
  binding: BindingContext;
  choice: RefChoice | null;
}

/** How often one attach starts over because its snapshot was replaced. */
const maxRestarts = 3;

/** Plans an attach, finds room for it, and hands it to the binding. */
export async function attach(parts: Parts, call: AttachCall, restarts = 0): Promise<Attached> {
  const { actors, admission, residents, runner, options, newId } = parts;
  // A sweep may change the binding while the attach is planned. It is then planned again.
  for (;;) {
    const bound = await checkedBinding(parts, call);
    const { makesWorkspace, ...plan } = await planAttach(parts, call, bound);
    const placed = bound?.resident ?? null;
    const { resident, leave } = makesWorkspace
      ? await admission.place(call, placed, "attach")
      : { resident: present(placed), leave: await admission.take(call, present(placed), "attach") };
    const planned = restarts < maxRestarts ? plan.serving : null;
    // Awaited before the slot is left, so that the attach does not go to the back of the line.
    const startOver = (): Promise<Attached> => attach(parts, call, restarts + 1);
    try {
      const { context } = await residents.get(call.resource);
      const served = context.snapshot?.id;
      if (planned && !planned.snapshot.cold && planned.snapshot.id !== served) {
        return await startOver();
      }
      const repository = present(context.repository);
      if (makesWorkspace) await admission.admitWorkspace(repository);
      const binding = await actors.ask(call, {
        type: "attach",
        id: newId(),
        found: bound?.workspace?.id ?? null,
        ...plan,
        resident,
        policy: policyOf(options, repository),
      });
      if (binding?.workspace) admission.noteAwake(call, resident);
      if (!binding) continue;
      if (!binding.outcome.failure) return { binding, choice: plan.choice };
      // A rebuild may have removed the snapshot before the binding had claimed it.
      const isOvertaken =
        planned &&
        binding.outcome.failure.code !== "attach-interrupted" &&
        !(await runner.snapshots.isWhole(repository, planned.snapshot));
      if (isOvertaken && !binding.workspace) return withSalvagesOf(binding, await startOver());
      throw failureOf(binding);
    } finally {
      leave();
    }
  }
}

/** The caller must learn where the work went that an earlier try of its attach saved. */
function withSalvagesOf({ outcome }: BindingContext, { binding, choice }: Attached): Attached {
  const { salvage, salvagedCheckpoints } = outcome;
  const merged = { salvage, salvagedCheckpoints, ...binding.outcome };
  return { binding: { ...binding, outcome: merged }, choice };
}
