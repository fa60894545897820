"""Trains each defense, attacks it afresh and prints the tables. Run it again to resume."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

from benchmarks.common import print_table
from defenses.setting import Setting
from defenses.trial import Trial

OUT = Path("runs/study/defenses")


def spread(values: Sequence[float], form: str = ".1f") -> str:
    """The mean over seeds, and their standard deviation."""
    if not values:
        return ""
    return f"{fmean(values):{form}}" + (f" ± {stdev(values):{form}}" if len(values) > 1 else "")


def line(trials: Sequence[Trial], attacks: Sequence[str], split: str) -> dict[str, object]:
    costs = [trial.train() for trial in trials]
    cells: dict[str, object] = {
        "Defense": f"`{trials[0].name}`",
        "Seeds": len(trials),
        "CPU-seconds": spread(costs, ".0f"),
        "Clean": spread([100 * trial.clean(split) for trial in trials]),
    }
    for name in attacks:
        results = filter(None, (trial.attack(name, split) for trial in trials))
        rates = filter(None, (result.summary.robust_accuracy for result in results))
        cells[name] = spread([100 * rate.value for rate in rates])
    return cells


def agreement(trial: Trial, split: str) -> dict[str, object]:
    return {
        "Defense": f"`{trial.name}`",
        **{k: f"{v:.2f}" for k, v in trial.agreement(split).items()},
    }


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
    trials = [
        [
            Trial(setting, out, defense, seed, changes)
            for seed in options.seeds or range(1 if tuning else setting.seeds.get(defense, 1))
        ]
        for defense in options.defenses or setting.seeds
    ]
    chosen = attacks if options.attacks is None else options.attacks
    print(f"## {setting.title}: accuracy on {split}, in percent\n")
    print_table([line(seeds, chosen, split) for seeds in trials])
    if setting.agreement_rows and not tuning and options.attacks is None:
        taus = [row for seeds in trials if len(row := agreement(seeds[0], split)) > 1]
        if taus:
            print_table(taus)


if __name__ == "__main__":
    main()
