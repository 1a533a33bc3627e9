import { constants } from "node:os";

const pick = (x64: number, arm64: number): number => (process.arch === "arm64" ? arm64 : x64);

/** The numbers of Linux's system calls. gVisor runs on these two architectures only. */
export const syscalls = {
  close: pick(3, 57),
  dup3: pick(292, 24),
  fallocate: pick(285, 47),
  kill: pick(62, 129),
  lgetxattr: pick(192, 9),
  mknodat: pick(259, 33),
  mount: pick(165, 40),
  prctl: pick(157, 167),
  setgroups: pick(116, 159),
  setresgid: pick(119, 149),
  setresuid: pick(117, 147),
  setsid: pick(112, 157),
  signalfd: pick(289, 74),
  sigprocmask: pick(14, 135),
  unshare: pick(272, 97),
};

type Instruction = [code: number, ifTrue: number, ifFalse: number, operand: number];

const load = (offset: number): Instruction => [0x20, 0, 0, offset];
const unlessEqualSkip = (value: number, count: number): Instruction => [0x15, 0, count, value];
const unlessAboveSkip = (value: number, count: number): Instruction => [0x25, 0, count, value];
const failWith = (errno: number): Instruction => [0x06, 0, 0, 0x0005_0000 | errno];
const allow: Instruction = [0x06, 0, 0, 0x7fff_0000];
const offsets = { number: 0, firstArgument: 16, fourthArgument: 40, fourthArgumentHigh: 44 };

const mostAllocatedBytes = 64 * 1024 * 1024;

/** The commands' seccomp filter. It prevents three accidents; the security boundary is gVisor. */
export const syscallFilter: readonly Instruction[] = [
  load(offsets.number),
  // gVisor sets no extended attributes, and fails this on a symlink with an EBADF that `ls -l` prints.
  unlessEqualSkip(syscalls.lgetxattr, 1),
  failWith(constants.errno.ENOTSUP),
  // This could take the whole disk between two looks of the disk watch. Its callers then write.
  unlessEqualSkip(syscalls.fallocate, 7),
  load(offsets.fourthArgumentHigh),
  unlessAboveSkip(0, 1),
  failWith(constants.errno.ENOTSUP),
  load(offsets.fourthArgument),
  unlessAboveSkip(mostAllocatedBytes, 1),
  failWith(constants.errno.ENOTSUP),
  allow,
  // `kill -1` would take the thread's other commands with it.
  unlessEqualSkip(syscalls.kill, 3),
  load(offsets.firstArgument),
  unlessEqualSkip(0xffff_ffff, 1),
  failWith(constants.errno.EPERM),
  allow,
];
