"""Runs the benchmarks that are named, or all of them."""

import argparse
import importlib
import tempfile
from pathlib import Path

BENCHMARKS = {
    "graph": "candidates in one pass, and the share of the matrix-multiply rate",
    "latency": "a whole HTTP prediction, long histories, percentiles",
    "catalogue": "look-ups and recommendations among 100,000 items",
    "throughput": "a tutoring loop with 1 to 64 clients, on both databases",
    "memory": "a worker over ten minutes",
    "size": "preparing and importing 1 and 10 million answers",
    "sandwich": "a supernet epoch against the plain formulation (real data)",
    "search": "the cost of the search, and how well the supernet ranks (real data)",
    "similarity": "the paper's simulation, and neighbours with skills withheld (real data)",
    "mastery": "mastery against the running share correct (real data)",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        epilog="\n".join(f"{name:<12}{text}" for name, text in BENCHMARKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME")
    names = parser.parse_args().names or list(BENCHMARKS)
    for name in set(names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {name}")
    for name in names:
        print(f"\n{name}: {BENCHMARKS[name]}", flush=True)
        with tempfile.TemporaryDirectory(prefix="tutortrace-benchmark-") as folder:
            try:
                importlib.import_module(f"benchmarks.{name}").run(Path(folder))
            except FileNotFoundError as error:
                print(f"Not run to its end: {error}.")


if __name__ == "__main__":
    main()
