import { type DestinationStream, destination, type Logger, pino, stdTimeFunctions } from "pino";
import { redact } from "../../../workers/secrets.ts";
import { note } from "../terminal/output.ts";

/** The server's log, on stderr: JSON lines for a collector, or short lines for a person. */
export function createLog(level: string, forPerson: boolean): Logger {
  const stream = forPerson ? readableLines : destination({ dest: process.stderr.fd, sync: true });
  return pino(
    {
      level,
      base: null,
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      hooks: { streamWrite: redact },
    },
    stream,
  );
}

const readableLines: DestinationStream = {
  write(line) {
    const { time, level, msg = "", ...facts } = JSON.parse(line);
    const clock = new Date(time).toTimeString().slice(0, 8);
    const pairs = Object.entries(facts).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
    note([clock, level.padEnd(5), msg, ...pairs].join(" "));
  },
};
