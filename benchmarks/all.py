"""`make bench`: the speed suite, then the other types and forms, in one run."""

import sys
from pathlib import Path

from benchmarks.suite import main

if __name__ == "__main__":
    sys.exit(main([*(str(Path(__file__).with_name(name)) for name in ("suite.csv", "types.csv")), *sys.argv[1:]]))
