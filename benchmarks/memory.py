"""Peak memory of `robustkit attack` on DistilBERT as the number of rows grows."""

import argparse
import json
import sys
import tempfile

from benchmarks.common import MODEL, data_file, print_table, run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 10_000])
    parser.add_argument("--attack", default="pwws")
    parser.add_argument("--budget", help="fewer queries a row, for a quicker run")
    options = parser.parse_args()
    # SST has under 10,000 rows; MR's training and test files hold the corpus that it came from.
    sentences = data_file("mr/train.csv").read_text(encoding="utf-8")
    sentences += data_file("mr/test.csv").read_text(encoding="utf-8").partition("\n")[2]
    flags = [
        f"--attack={options.attack}",
        "--no-judge",
        *([f"--budget={options.budget}"] if options.budget else []),
    ]

    table = []
    for rows in options.rows:
        with (
            tempfile.TemporaryDirectory() as out,
            tempfile.NamedTemporaryFile(suffix=".csv") as data,
        ):
            data.write(sentences.encode())
            data.flush()
            command = [sys.executable, "-m", "robustkit", "attack", MODEL, data.name, *flags]
            finished = run([*command, f"--limit={rows}", f"--out={out}", "--json"])
        summary = json.loads(finished.stdout)
        table.append(
            {
                "Rows": f"{summary['rows']:,}",
                "Queries": f"{summary['queries']:,}",
                "Seconds": f"{summary['seconds']:,.0f}",
                "Peak memory": f"{finished.peak_mb:,.0f} MB",
            }
        )
    print_table(table)


if __name__ == "__main__":
    main()
