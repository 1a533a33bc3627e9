/** Something that the SDK did or found by itself, and that a person may want to know. */
export interface Notice {
  type:
    | "waiting"
    | "cold"
    | "reattached"
    | "evicted"
    | "salvaged"
    | "install-failed"
    | "advance-failed"
    | "output-missing";
  message: string;
  /** The id of saved work, which attach takes as `restore`. */
  salvaged?: string;
}

export type OnNotice = (notice: Notice) => void;

export function printNotice({ message }: Notice): void {
  console.warn(`berth: ${message}`);
}
