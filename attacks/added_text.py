"""The attacks that add or rewrite text, against DistilBERT on SST's test rows.

python -m attacks.added_text
python -m attacks.added_text --rewriters MODEL ...   # compare instruction models, on SST dev
"""

import argparse
import time

import robustkit
from attacks.running import SST, measure, percent
from benchmarks.common import MODEL, data_file, print_table
from robustkit.attacks.searches.paraphrase import INSTRUCTIONS, is_rewrite
from robustkit.data.dataset import load_dataset

ROWS = {"append": 100, "trigger": 400, "paraphrase": 24}
SENTENCES = 24


def attack(name: str) -> dict[str, object]:
    flags = [f"--attack={name}", f"--limit={ROWS[name]}"]
    result = measure(f"added/{name}", MODEL, "sst/test.tsv", flags).result
    summary = result.summary
    if result.run.trigger:
        print(result)
    return {
        "Attack": f"`{name}`",
        "Rows": summary.rows,
        "Success": percent(summary.success_rate),
        "Judged": percent(summary.judged_success_rate),
        "Queries a row": f"{summary.queries / summary.rows:.0f}",
        "Words added": f"{summary.words_added or 0:.1f}",
    }


def rewriter(name: str) -> dict[str, object]:
    """Rewrite sentences under each instruction in turn, and print those that the judge accepts."""
    from robustkit.models.auxiliary.rewriter import Rewriter

    rows = load_dataset(data_file(SST), ["text"], "label").rows
    olds = [row.fields[0] for row in rows[:: len(rows) // SENTENCES][:SENTENCES]]
    requests = [(INSTRUCTIONS[n % len(INSTRUCTIONS)], old) for n, old in enumerate(olds)]
    model, start = Rewriter(name, None), time.monotonic()
    news = model.rewrite(requests)
    seconds = time.monotonic() - start
    pairs = [pair for pair in zip(olds, news, strict=True) if is_rewrite(*pair)]
    judged = robustkit.judge(pairs).rows if pairs else []
    for row in judged:
        print(f"{row.score:.2f} {row.original}\n     {row.edited}")
    return {
        "Model": f"`{name}`",
        "Rewritten": len(pairs),
        "Accepted": sum(bool(row.valid) for row in judged),
        "Seconds": f"{seconds:.0f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rewriters", nargs="+")
    names = parser.parse_args().rewriters
    print_table(list(map(rewriter, names) if names else map(attack, ROWS)))


if __name__ == "__main__":
    main()
