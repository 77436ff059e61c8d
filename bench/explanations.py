"""How long the corpus's explanations are, how much they name, and whether Z3 proves each step.

python bench/explanations.py [--every N]
"""

import argparse
import json
import statistics
import time
from collections import Counter
from pathlib import Path

from tqdm import tqdm

import egraph_simp as es

DATA = Path(__file__).parent / "data"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth case")
    every = parser.parse_args().every
    for name in ("models", "reports"):
        lines = (DATA / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()[::every]
        lengths, seconds, names, verdicts = [], [], Counter(), Counter()
        for case in map(json.loads, tqdm(lines, leave=False, disable=None)):
            report = es.Simplifier(case["vars"], case.get("assume", [])).report(case["exprs"])
            start = time.process_time()
            steps = report.explanation
            seconds.append(time.process_time() - start)
            lengths.append(len(steps))
            names.update(step.name for step in steps)
            verdicts.update(step.check().status for step in steps)
        print(
            f"{name}: {len(lines)} cases, {sum(lengths)} steps"
            f" (median {statistics.median(lengths):g}, most {max(lengths)}),"
            f" {names['normal form']} named only 'normal form'; Z3: {dict(verdicts)};"
            f" median {statistics.median(seconds) * 1000:.0f} ms of CPU"
        )


if __name__ == "__main__":
    main()
