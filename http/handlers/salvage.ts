import type { Handlers } from "./handler.ts";

const salvagesPerPage = 1000;

const placeOf = ({ createdAt, id }: { createdAt: string; id: string }): string =>
  `${createdAt}/${id}`;

export const salvage: Handlers<"salvages" | "exportSalvage"> = {
  async salvages({ resource, after }, call) {
    const found = (await call.salvages.list(resource))
      .filter((entry) => after === undefined || placeOf(entry) < after)
      .sort((a, b) => (placeOf(a) < placeOf(b) ? 1 : -1));
    const page = found.slice(0, salvagesPerPage).map(({ bases: _, ...entry }) => entry);
    const last = found.length > page.length ? page.at(-1) : undefined;
    return { salvages: page, next: last && placeOf(last) };
  },

  exportSalvage: ({ resource, id }, { salvages, request }) =>
    salvages.export(resource, id, request.signal),
};
