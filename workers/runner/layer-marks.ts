import { layerPaths } from "../../sandbox/layer.ts";
import { syscalls } from "../../sandbox/syscalls.ts";
import { ownMode, runTool } from "../../storage/backup/tools.ts";
import type { LayerMarks } from "./in-guest/salvage.ts";

/** In Perl, since Node cannot read an extended attribute. Paths are in hex: they need not be UTF-8. */
const walk = `
  my $prefix = shift;
  sub mark {
    my ($path, $name, $value) = ("./$_[0]", "$prefix.overlay.$_[1]", "\\0" x 4096);
    my $length = syscall(${syscalls.lgetxattr}, $path, $name, $value, 4096);
    return $length < 0 ? "" : substr($value, 0, $length);
  }
  sub report { print join(" ", map { unpack "H*" } @_), "\\n" }
  sub walk {
    my ($folder, $origin) = @_;
    opendir(my $listing, "./$folder") or die "$folder: $!\\n";
    my @names = grep { !/\\A(\\.\\.?|\\.git|node_modules)\\z/ } readdir $listing;
    closedir $listing;
    for my $name (@names) {
      my $path = "$folder$name";
      lstat "./$path" or die "$path: $!\\n";
      report($path) if -c _;
      next unless -d _;
      my $redirect = mark($path, "redirect");
      my $from = $redirect eq "" ? "$origin$name" : $redirect =~ m{\\A/(.*)}s ? $1 : "$origin$redirect";
      if (mark($path, "opaque") eq "y") { report($path) }
      elsif ($redirect ne "") { report($path, $from) }
      walk("$path/", "$from/");
    }
  }
  walk("", "");
  # A loose ref that git has packed would otherwise come back, and hide the packed one.
  walk(".git/refs/", ".git/refs/") if 2 == grep { lstat($_) && -d _ } ".git", ".git/refs";`;

/** What a layer says of the trees below it. Its sandbox must be stopped. */
export async function readMarks(layer: string): Promise<LayerMarks> {
  const prefix = ownMode === "root" ? "trusted" : "user";
  const cwd = layerPaths(layer).upper;
  const listing = await runTool(["perl", "-e", walk, prefix], { cwd, mode: ownMode });
  const marks: LayerMarks = { hidden: [], moves: [] };
  for (const row of listing.split("\n").slice(0, -1)) {
    const [path = "", from] = row
      .split(" ")
      .map((hex) => Buffer.from(hex, "hex").toString("latin1"));
    marks.hidden.push(path);
    if (from) marks.moves.push([from, path]);
  }
  return marks;
}
