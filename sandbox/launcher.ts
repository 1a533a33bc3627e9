import { guestPaths, pipeCapacityBytes, sandboxUserId } from "./guest/layout.ts";
import { residentShellPath } from "./shell-scripts.ts";
import { syscalls as sys, syscallFilter } from "./syscalls.ts";

export const launcherPath = `${guestPaths.code}/launcher.pl`;

/**
 * A sandbox's first process. Its arguments are `rootless` or `root`, then the agent's command line.
 * The agent gets three descriptors:
 *
 * - 3: for each 32-bit number written here, a shell starts in the control group of that number.
 * - 4: gives `<pid> <wait status>` for each child or orphan that ends.
 * - 5: a listening socket, where each new shell reports.
 *
 * Under gVisor a fork costs in proportion to the parent's size, so Node must not do it, and a
 * shell would pay another exec to change user. Perl is small, makes raw system calls, and is part
 * of every Debian and Ubuntu.
 */
export const launcher = String.raw`
use strict;
my ($mode, @agent) = @ARGV;
my $user = ${sandboxUserId};
$0 = "berth-init";

sub call { my ($number, @arguments) = @_; syscall($number, @arguments) >= 0 or die "call $number: $!" }
sub put { open(my $file, ">", $_[0]) or die "$_[0]: $!"; syswrite($file, $_[1]) or die "$_[0]: $!" }
sub become {
  call(${sys.setgroups}, 0, 0);
  call(${sys.setresgid}, ($_[0]) x 3);
  call(${sys.setresuid}, ($_[0]) x 3);
}

# Makes the given handles the next program's descriptors 3, 4 and so on.
sub hand_down {
  my @copies = map { fcntl($_, 0, 100) } @_;    # F_DUPFD
  call(${sys.dup3}, $copies[$_] + 0, 3 + $_, 0) for 0 .. $#copies;
  call(${sys.close}, $_ + 0) for @copies;
}

mkdir $_ for "${guestPaths.shells}", "${guestPaths.groups}";
call(${sys.mount}, "none", "${guestPaths.groups}", "cgroup", 0, "job");

# Without root, the host lends one uid, which gVisor knows as 0 and which owns every file. A user
# namespace renames it to the commands' user, and makes another uid root.
if ($mode eq "rootless") {
  pipe(my $entered, my $tell);
  if (!fork) {
    close $tell;
    <$entered>;
    put("/proc/1/$_", "0 1 1\n$user 0 1\n") for qw(uid_map gid_map);
    exit;
  }
  call(${sys.unshare}, 0x10000000);    # CLONE_NEWUSER
  close $tell;
  wait;
  become(0);
}
chown $user, $user, "${guestPaths.shells}";
chown(0, 0, "${guestPaths.service}") && chmod(0750, "${guestPaths.service}") or die "service: $!";

pipe(my $orders, my $order);
pipe(my $exits, my $report);
my $address = pack "S Z*", 1, "${guestPaths.shellSocket}";
socket(my $listener, 1, 1, 0);    # AF_UNIX, SOCK_STREAM
bind($listener, $address) && listen($listener, 128) or die "listen: $!";

my $agent = fork // die "fork: $!";
if (!$agent) {
  hand_down($order, $exits, $listener);
  %ENV = ();
  exec @agent or die "$agent[0]: $!";
}

syscall(${sys.prctl}, 24, $_) for 0 .. 63;    # PR_CAPBSET_DROP
my $filter = pack "(S C C L)*", ${syscallFilter.flat().join(", ")};
call(${sys.prctl}, 22, 2, pack "S x6 P", ${syscallFilter.length}, $filter);    # PR_SET_SECCOMP

# Exits come as data on a descriptor, so that none slips in between a check and the wait.
my $sigchld = pack "Q", 1 << 16;
call(${sys.sigprocmask}, 0, $sigchld, 0, 8);    # SIG_BLOCK
open(my $signals, "<&=", syscall(${sys.signalfd}, -1, $sigchld, 8, 02000000)) or die "signalfd: $!";
vec(my $watched, fileno $orders, 1) = 1;
vec($watched, fileno $signals, 1) = 1;

my @owed = (0);    # The first shell starts while the agent does.
while (1) {
  while (@owed) {
    (fork // last) or start_shell($owed[0]);
    shift @owed;
  }
  select(my $ready = $watched, undef, undef, @owed ? 0.1 : undef) >= 0 or next;
  if (vec $ready, fileno $signals, 1) {
    sysread $signals, my $signal, 128;
    while ((my $pid = waitpid -1, 1) > 0) {    # WNOHANG
      exit if $pid == $agent;
      syswrite $report, "$pid $?\n";
    }
  }
  if (vec $ready, fileno $orders, 1) {
    sysread $orders, my $groups, 256;
    push @owed, unpack "V*", $groups;
  }
}

sub start_shell {
  my ($group, $pid) = (@_, $$);
  call(${sys.sigprocmask}, 1, $sigchld, 0, 8);    # SIG_UNBLOCK
  call(${sys.setsid});
  mkdir "${guestPaths.groups}/$group";
  put("${guestPaths.groups}/$group/cgroup.procs", $pid);
  for ([\*STDOUT, "stdout"], [\*STDERR, "stderr"]) {
    my ($stream, $path) = ($_->[0], "${guestPaths.shells}/$pid.$_->[1]");
    call(${sys.mknodat}, -100, $path, 0010600, 0);    # S_IFIFO
    chown $user, $user, $path;
    open(my $reader, "+<", $path) or die "$path: $!";    # or the next open would block
    open($stream, ">", $path) or die "$path: $!";
    fcntl($stream, 1031, ${pipeCapacityBytes});    # F_SETPIPE_SZ
  }
  open(my $script, "+>", "${guestPaths.shells}/$pid.script") or die "script: $!";
  chown $user, $user, $script;
  open(STDIN, "<", "/dev/null");
  socket(my $socket, 1, 1, 0);
  connect($socket, $address) or die "connect: $!";
  syswrite $socket, "forked $pid $group\n";
  become($user);
  # Unlike a FIFO, it can be opened as /dev/stdin after its writer has gone.
  pipe(my $input, my $unused) or die "pipe: $!";
  hand_down($socket, $script, $input);
  exec $ENV{SHELL}, "${residentShellPath}" or die "bash: $!";
}
`;
