"""Runs the benchmarks that are named, or all of them."""

import argparse
import ast
import importlib
import tempfile
from pathlib import Path


def _discover() -> dict[str, str]:
    """Returns the name and the summary of each module here that has a `run` function."""
    modules = {p.stem: ast.parse(p.read_text()) for p in sorted(Path(__file__).parent.glob("*.py"))}
    return {
        name: (ast.get_docstring(module) or "").partition("\n")[0]
        for name, module in modules.items()
        if any(isinstance(node, ast.FunctionDef) and node.name == "run" for node in module.body)
    }


BENCHMARKS = _discover()


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        epilog="\n".join(f"{name:<14}{text}" for name, text in BENCHMARKS.items()),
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
