"""Trains each defense, attacks it afresh and prints the tables. Run it again to resume."""

import argparse
from dataclasses import replace
from pathlib import Path

from benchmarks.common import print_table
from defenses import tables
from defenses.setting import Setting
from defenses.trial import Trial

OUT = Path("runs/study/defenses")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", nargs="?", default="sst", help="a name or a file")
    parser.add_argument("--defenses", nargs="+", help="only these, such as none moco,freelb")
    parser.add_argument("--attacks", nargs="*", help="only these of the config's")
    parser.add_argument("--seeds", nargs="+", type=int, help="these, in place of the config's")
    parser.add_argument(
        "--tune",
        nargs="*",
        metavar="NAME.KEY=VALUE",
        help="change these, and measure one seed on dev, under the first attack",
    )
    options = parser.parse_args()
    setting, tuning = Setting.read(options.config), options.tune is not None
    if tuning and not setting.dev:
        parser.error("--tune needs a `dev` file in the config.")
    changes = dict(change.split("=", 1) for change in options.tune or ())
    split, out = "dev" if tuning else "test", OUT / Path(options.config).stem
    attacks = list(setting.attacks)[: 1 if tuning else None]
    trials = {
        defense: [
            Trial(setting, out, defense, seed, changes)
            for seed in options.seeds or range(1 if tuning else setting.seeds.get(defense, 1))
        ]
        for defense in options.defenses or setting.seeds
    }
    chosen = attacks if options.attacks is None else options.attacks
    repaired = (seeds for name, seeds in trials.items() if name in setting.repaired)
    every = [*trials.values(), *([replace(t, is_repaired=True) for t in s] for s in repaired)]
    print(f"## {setting.title}: accuracy on {split}, in percent\n")
    print_table([tables.accuracy(seeds, chosen, split) for seeds in every])
    pairs = [
        (seeds, trials[baseline])
        for seeds in every
        for baseline in ("none", setting.baselines.get(seeds[0].line))
        if baseline in trials and baseline != seeds[0].line
    ]
    if pairs:
        print("## The gain, in points\n")
        print_table([tables.gains(*pair, chosen, split) for pair in pairs])
    if chosen:
        print("## How the rows that held ended, in percent of all\n")
        ends = (tables.outcomes(seeds, name, split) for name in chosen for seeds in every)
        print_table([line for line in ends if line["proved"]])
    if setting.agreement_rows and not tuning and options.attacks is None:
        lines = (tables.agreement(seeds[0], split) for seeds in trials.values())
        if taus := [line for line in lines if len(line) > 1]:
            print("## Kendall's tau, for the first seed\n")
            print_table(taus)


if __name__ == "__main__":
    main()
