"""`standard` and every baseline's search on one threat: a table, and a plot of success and cost."""

import argparse
from pathlib import Path

import robustkit
from attacks.running import SST, measure, percent
from benchmarks.common import MODEL, print_table
from robustkit.attacks.recipes import ATTACKS
from robustkit.runs.stats import wilson

ROWS = 100
BUDGETS = (25, 50, 100)
FULL = 1000
PLOT = Path(__file__).with_name("searches.png")

Runs = dict[str, robustkit.AttackResult]


def baselines() -> list[list[str]]:
    """The named attacks, in groups that are the same search once a threat replaces their spaces."""
    groups: dict[str, list[str]] = {}
    for name in ATTACKS:
        search = ATTACKS[name]().search
        if name != "standard" and not search.own_edits:
            groups.setdefault(repr(search.on_threat(name)), []).append(name)
    return list(groups.values())


def attack(name: str, budget: int, threat: str) -> robustkit.AttackResult:
    flags = [f"--attack={name}", f"--threat={threat}", f"--budget={budget}", f"--limit={ROWS}"]
    return measure(f"{threat}/{name}-{budget}", MODEL, SST, [*flags, "--no-judge"]).result


def broken(result: robustkit.AttackResult) -> set[int]:
    return {row.index for row in result.successes()}


def point(result: robustkit.AttackResult) -> tuple[float, float, float]:
    """Queries a row, seconds, and success in percent."""
    summary = result.summary
    assert summary.success_rate is not None
    return summary.queries / summary.rows, summary.seconds, 100 * summary.success_rate.value


def plot(ladder: Runs, others: Runs, threat: str) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import NullFormatter, ScalarFormatter

    figure = Figure(figsize=(10, 4.6), layout="constrained")
    figure.suptitle(f"Searches on the {threat} threat: DistilBERT, {ROWS} rows of SST dev")
    panels = figure.subplots(1, 2, sharey=True)
    for cost, (panel, label) in enumerate(zip(panels, ("Queries a row", "Seconds"), strict=True)):
        points = [point(result) for result in ladder.values()]
        budgets = ", ".join(map(str, (*BUDGETS, FULL)))
        steps = [each[cost] for each in points], [each[2] for each in points]
        panel.plot(*steps, "o-", color="black", label=f"standard, budgets {budgets}")
        for marker, (name, result) in zip("sD^vPX<>*h", others.items(), strict=False):
            panel.plot(point(result)[cost], point(result)[2], marker, markersize=8, label=name)
        panel.set(xscale="log", xlabel=label)
        low, high = panel.get_xlim()
        panel.set_xticks([tick for tick in (10, 20, 50, 100, 200, 500) if low <= tick <= high])
        panel.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("Success rate, %")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(PLOT, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threat", default="wordnet")
    threat = parser.parse_args().threat
    ladder = {f"standard --budget {b}": attack("standard", b, threat) for b in (*BUDGETS, FULL)}
    others = {", ".join(names): attack(names[0], FULL, threat) for names in baselines()}
    *_, full = ladder.values()
    print_table(
        [
            {
                "Search": f"`{name}`".replace(", ", "`, `"),
                "Success": percent(result.summary.success_rate),
                "Rows that `standard` missed": len(broken(result) - broken(full)),
                "Queries a row": f"{point(result)[0]:.0f}",
                "Words changed": f"{result.summary.edit_rate or 0:.1%}",
                "Seconds": f"{result.summary.seconds:.0f}",
            }
            for name, result in (ladder | others).items()
        ]
    )
    together = set().union(*map(broken, others.values()))
    assert full.summary.success_rate is not None
    rate = wilson(len(together), full.summary.success_rate.total)
    print(f"The baselines together break {len(together)} rows, {percent(rate)}.")
    print(
        f"standard breaks {len(broken(full))}, and misses {len(together - broken(full))} of theirs."
    )
    plot(ladder, others, threat)


if __name__ == "__main__":
    main()
