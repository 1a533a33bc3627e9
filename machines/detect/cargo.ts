import type { Detection, RootFiles } from "./detection.ts";

export const cargoFiles = ["Cargo.toml", "Cargo.lock"];

export function detectCargo(files: RootFiles, programs: readonly string[]): Detection | undefined {
  if (files["Cargo.toml"] === undefined || !programs.includes("cargo")) return undefined;
  const isLocked = files["Cargo.lock"] !== undefined;
  return {
    commands: {
      install: isLocked ? "cargo fetch --locked" : "cargo generate-lockfile && cargo fetch",
      build: "cargo build --workspace",
      test: "cargo test --workspace",
    },
    ignored: isLocked ? ["/target/"] : ["/target/", "/Cargo.lock"],
  };
}
