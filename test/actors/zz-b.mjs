import { rmSync } from "node:fs";
import { openActors } from "berth-runtime/actors";

const data = "/tmp/actors-x/d";
rmSync(data, { recursive: true, force: true });
let n = 0;
const work = async (i) => {
  n++;
};
const a = await openActors({
  data,
  machines: new URL("./fixtures/machines.js", import.meta.url),
  steps: { job: { work }, hasty: { work }, narrow: { work }, careless: { work } },
});
await Promise.all(
  Array.from({ length: 2200 }, (_, i) =>
    a.send({ machine: "narrow", id: "n" + i }, { type: "start" }, { input: {} }),
  ),
);
for (let i = 0; i < 8 && n < 2200; i++) {
  await new Promise((r) => setTimeout(r, 1000));
  console.log(n);
}
await a.close();
