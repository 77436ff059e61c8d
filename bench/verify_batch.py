"""Times `egraph-simp batch --verify` on the model corpus. The target is one minute.

python bench/verify_batch.py [more options for batch]
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path


def main() -> int:
    corpus = Path(__file__).parent / "data" / "models.jsonl"
    command = [sys.executable, "-m", "egraph_simp", "batch", str(corpus), "--verify", *sys.argv[1:]]
    start = time.perf_counter()
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    wall = time.perf_counter() - start
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    points = sum(json.loads(line).get("points", 0) for line in done.stdout.splitlines())
    print(f"{points:,} points in {wall:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU")
    return done.returncode


if __name__ == "__main__":
    sys.exit(main())
