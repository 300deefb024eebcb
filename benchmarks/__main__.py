"""Runs the benchmarks that are named, or all of them."""

import argparse
import ast
import importlib
import tempfile
from pathlib import Path


def _discover() -> dict[str, tuple[str, str]]:
    """Returns the package and the summary of each module that has a `run` function, by its name."""
    benchmarks = {}
    for file in sorted(Path(__file__).parent.glob("*/*.py")):
        module = ast.parse(file.read_text())
        if any(isinstance(node, ast.FunctionDef) and node.name == "run" for node in module.body):
            summary = (ast.get_docstring(module) or "").partition("\n")[0]
            benchmarks[file.stem] = file.parent.name, summary
    return benchmarks


def _checkout(path: str) -> Path:
    """Python would quietly take the installed package in place of one that is missing."""
    if not Path(path, "tutortrace", "__main__.py").is_file():
        raise argparse.ArgumentTypeError(f"{path} is not a checkout of TutorTrace")
    return Path(path).resolve()


BENCHMARKS = _discover()


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        epilog="\n".join(f"{name:<14}{text}" for name, (_, text) in BENCHMARKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("names", nargs="*", metavar="NAME")
    option = parser.add_argument_group("options of turns").add_argument
    option("--beside", action="append", type=_checkout, metavar="PATH", help="another checkout")
    option("--bundle", type=Path, metavar="FOLDER", help="serve this one, not an untrained one")
    option("--beside-bundle", type=Path, metavar="FOLDER", help="for the other checkouts")
    option("--rounds", type=int, help="more of them take longer, and give steadier ratios")
    option("--sqlite-only", action="store_true", help="leave PostgreSQL out")
    options = vars(parser.parse_args())
    names = options.pop("names", None) or list(BENCHMARKS)
    if options and names != ["turns"]:
        parser.error("only turns takes options")
    for name in set(names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {name}")
    for name in names:
        package, summary = BENCHMARKS[name]
        print(f"\n{name}: {summary}", flush=True)
        with tempfile.TemporaryDirectory(prefix="tutortrace-benchmark-") as folder:
            try:
                importlib.import_module(f"benchmarks.{package}.{name}").run(Path(folder), **options)
            except FileNotFoundError as error:
                print(f"Not run to its end: {error}.")


if __name__ == "__main__":
    main()
