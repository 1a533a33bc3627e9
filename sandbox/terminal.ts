import { guestPaths } from "./guest/layout.ts";
import { script, type Tree } from "./roots/tree.ts";
import { syscalls as sys } from "./syscalls.ts";

/**
 * Runs a program on a new pseudo-terminal, since Node can neither make one nor set its size. Its
 * arguments are the rows, the columns, and the program's command line.
 *
 * The screen goes to stdout. Stdin brings records: a letter, a 32-bit length, and that many bytes.
 * `d` is what was typed, and `r` a new `struct winsize`.
 */
const relay = String.raw`
use strict;
my ($rows, $columns, @program) = @ARGV;
delete $ENV{PERL_BADLANG};
$0 = "berth-terminal";
my ($TCGETS, $TIOCSCTTY, $TIOCGPGRP, $TIOCSPGRP) = (0x5401, 0x540e .. 0x5410);
my ($TIOCSWINSZ, $TIOCGPTN, $TIOCSPTLCK) = (0x5414, 0x80045430, 0x40045431);
my ($O_RDWR_NOCTTY, $O_NONBLOCK) = (0402, 04000);

sysopen(my $master, "/dev/ptmx", $O_RDWR_NOCTTY | $O_NONBLOCK) or die "/dev/ptmx: $!";
ioctl($master, $TIOCSPTLCK, my $unlocked = pack "i", 0);
ioctl($master, $TIOCGPTN, my $number = pack "I", 0) or die "/dev/ptmx: $!";
my $path = "/dev/pts/" . unpack "I", $number;
sysopen(my $replica, $path, $O_RDWR_NOCTTY) or die "$path: $!";
ioctl($master, $TIOCSWINSZ, my $size = pack "S4", $rows, $columns);

# Only a member of the session may ask which job is in the foreground.
syscall(${sys.setsid});
ioctl($replica, $TIOCSCTTY, 0) or die "$path: $!";

# Blocked, since a signal to the command is for the program, whose end this must live to report.
syscall(${sys.sigprocmask}, 0, my $every = pack("q", -1), 0, 8);    # SIG_BLOCK
my $child = fork // die "fork: $!";
if (!$child) {
  setpgrp;
  ioctl($replica, $TIOCSPGRP, my $own = pack "i", $$) or die "$path: $!";
  syscall(${sys.sigprocmask}, 1, $every, 0, 8);    # SIG_UNBLOCK
  syscall(${sys.dup3}, fileno $replica, $_, 0) for 0 .. 2;
  exec { shift @program } "bash", @program or die "bash: $!";
}
my $sigchld = pack "Q", 1 << 16;
open(my $exits, "<&=", syscall(${sys.signalfd}, -1, $sigchld, 8, 0)) or die "signalfd: $!";

my ($records, $typed, $unfinished) = ("", "", 0);
while (1) {
  while (!length $typed and length $records >= 5) {
    my ($kind, $length) = unpack "a N", $records;
    last if length $records < 5 + $length;
    my $payload = substr substr($records, 0, 5 + $length, ""), 5;
    if ($kind eq "d") { $typed = $payload } else { resize($payload) }
  }
  my ($readable, $writable) = ("", "");
  vec($readable, fileno $_, 1) = 1 for $master, $exits, length $typed ? () : \*STDIN;
  vec($writable, fileno $master, 1) = 1 if length $typed;
  select($readable, $writable, undef, undef) > 0 or next;
  show() if vec $readable, fileno $master, 1;
  type() if vec $writable, fileno $master, 1;
  if (vec $readable, 0, 1) { sysread(STDIN, $records, 65536, length $records) or exit 129 }
  next unless vec $readable, fileno $exits, 1;
  sysread $exits, my $signal, 128;
  last if waitpid($child, 1) > 0;    # WNOHANG
}
my $status = $?;
for (1 .. 256) { show() or last }    # A job that lives on may never stop writing.
exit($status & 127 ? 128 + ($status & 127) : $status >> 8);

sub show {
  my $count = sysread($master, my $screen, 65536) or return 0;
  substr($screen, 0, syswrite(STDOUT, $screen) // exit(129), "") while length $screen;
  return $count;
}

sub foreground {
  ioctl($replica, $TIOCGPGRP, my $group = pack "i", 0);
  return unpack("i", $group) || $child;
}

# gVisor would signal at Ctrl-C, and then pass the key on as input too.
sub type {
  ioctl($replica, $TCGETS, my $termios = "\0" x 64);
  my ($modes, $interrupt, $quit, $erase, $suspend) = unpack "x12 I x a a a x7 a", $termios;
  my %signals = ($interrupt => "INT", $quit => "QUIT", $suspend => "TSTP");
  delete $signals{"\0"};
  my $key = substr $typed, 0, 1;
  if (!$signals{$key}) {
    my ($text) = substr($typed, 0, 1024) =~ /^(.[^\Q$interrupt$quit$suspend\E]*)/s;
    $text = substr $typed, 0, syswrite($master, $text) // 0, "";
    $unfinished = 0 if $text =~ s/.*[\r\n]//s;
    return $unfinished = $modes & 2 ? $unfinished + length $text : 0;    # ICANON
  }
  substr $typed, 0, 1, "";
  return pass($key) unless $modes & 1;    # ISIG
  discard($modes & 2 ? $erase : "");
  syswrite STDOUT, "^" . ($key ^ "@") if $modes & 8;    # ECHO
  # Without a shell above it, nobody could continue the program.
  kill $signals{$key}, 0 - foreground() unless $key eq $suspend && foreground() == $child;
}

# Nor can it drop what was typed ahead, which must not reach the shell after an interrupt.
sub discard {
  sysopen(my $input, $path, $O_RDWR_NOCTTY | $O_NONBLOCK) or return;
  syswrite $master, $_[0] x ($unfinished < 4096 ? $unfinished : 4096);
  $unfinished = 0;
  1 while sysread $input, my $dropped, 4096;
  show();
}

# It signals even if the program has asked for the key itself. So the signal is made to come here.
sub pass {
  my $job = foreground();
  ioctl($replica, $TIOCSPGRP, my $own = pack "i", $$);
  syswrite $master, $_[0];
  ioctl($replica, $TIOCSPGRP, my $back = pack "i", $job) if foreground() == $$;
}

# gVisor keeps the new size, but tells nobody.
sub resize {
  ioctl($master, $TIOCSWINSZ, $_[0]);
  kill "WINCH", 0 - foreground();
}
`;

/** The files that give commands a terminal, in a root whose Perl starts with these words. */
export function terminalFiles(perl: readonly string[]): Tree {
  const source = `${guestPaths.terminal}.pl`;
  return {
    [source]: { content: relay },
    [guestPaths.terminal]: script(`PERL_BADLANG=0 exec ${perl.join(" ")} ${source} "$@"`),
  };
}
