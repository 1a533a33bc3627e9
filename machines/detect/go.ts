import type { Detection, RootFiles } from "./detection.ts";

export const goFiles = ["go.mod", "go.work", "vendor/modules.txt"];

export function detectGo(files: RootFiles, programs: readonly string[]): Detection | undefined {
  const isWorkspace = files["go.work"] !== undefined;
  if (!(isWorkspace || files["go.mod"] !== undefined) || !programs.includes("go")) return undefined;
  // `./...` stops at the edge of a module.
  const packages = isWorkspace ? "$(go list -m -f '{{.Path}}/...')" : "./...";
  return {
    commands: {
      ...(files["vendor/modules.txt"] === undefined && { install: "go mod download" }),
      // It fills the build cache, and leaves no program in the checkout.
      build: `go build -o /dev/null ${packages}`,
      test: `go test ${packages}`,
    },
    ignored: isWorkspace ? ["/go.work.sum"] : [],
  };
}
