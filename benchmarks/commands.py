"""Seconds of the commands on generated ratings: python benchmarks/commands.py N_RATINGS ...

A tenth of the ratings is kept out of training, as the pairs, the test and the update. `stack` has a
benchmark of its own.
"""

import sys
import tempfile
from contextlib import chdir

from harness import measure, print_header, print_row, run_blend

_WRITE_TABLES = """
import sys, blend
table = blend.generate_ratings(int(sys.argv[1]), seed=21).sample(fraction=1, shuffle=True, seed=0)
table.head(len(table) // 10).write_csv("new.csv")
table.tail(-(len(table) // 10)).write_csv("ratings.csv")
table["user"].unique(maintain_order=True).head(100).to_frame().write_csv("users.csv")
"""
COMMANDS = """\
check ratings.csv
folds ratings.csv -o folds.csv
train ratings.csv -o rated
train ratings.csv -o listed --task lists
tune ratings.csv -o tuned.toml --recipe fast
inspect rated
compile rated
score rated new.csv -o scores.csv
score rated new.csv -o scores.csv --explain --interval 0.9
recommend rated -o lists.csv
recommend listed -o lists.csv
recommend listed -o lists.csv --history new.csv
recommend listed -o lists.csv --users users.csv --why
similar listed -o similar.csv
evaluate rated new.csv
evaluate listed new.csv
oof rated -o oof.csv
report rated -o report.html
update rated new.csv -o updated
update listed new.csv -o updated-lists
forget rated --users users.csv -o forgotten
compare rated rated --on new.csv""".splitlines()


def time_commands(n_ratings):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        measure("-c", _WRITE_TABLES, n_ratings)
        return [run_blend(*command.split()) for command in COMMANDS]


def main(sizes):
    columns = [time_commands(size) for size in sizes]
    print_header("`blend ...`", *(f"{size:,} ratings" for size in sizes))
    for command, *runs in zip(COMMANDS, *columns, strict=True):
        print_row(f"`{command}`", *(f"{run.seconds:.1f} s, {run.peak_gb:.1f} GB" for run in runs))


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:]))) if sys.argv[1:] else sys.exit(__doc__)
