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

/** Plans an attach, finds room for it, and hands it to the binding. */
export async function attach(parts: Parts, call: AttachCall): Promise<Attached> {
  const { actors, admission, residents, options, newId } = parts;
  // A sweep may change the binding while the attach is planned. It is then planned again.
  for (;;) {
    const bound = await checkedBinding(parts, call);
    const { makesWorkspace, ...plan } = await planAttach(parts, call, bound);
    const placed = bound?.resident ?? null;
    const { resident, leave } = makesWorkspace
      ? await admission.place(call, placed, "attach")
      : { resident: present(placed), leave: await admission.take(call, present(placed), "attach") };
    try {
      const repository = await residents.repository(call.resource);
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
      if (binding?.outcome.failure) throw failureOf(binding);
      if (binding) return { binding, choice: plan.choice };
    } finally {
      leave();
    }
  }
}
