"""The compiled kernels are ready before the first request, and never stale."""

import ast
import subprocess
import sys
from pathlib import Path

from tutortrace.serving.model.features import estimates
from tutortrace.serving.model.live.kernels import compiling, replay

COMPILES_NOTHING = """
from pathlib import Path
from tests.support.api import Api, answer
from tests.support.commands import Site
from tutortrace.serving.model.live import kernels

def compiled():
    members = [
        f for part in vars(kernels).values() for f in getattr(part, "__dict__", {}).values()
    ]
    return {f.__name__: len(f.signatures) for f in members if hasattr(f, "py_func")}

with Api(Site(Path("home"))) as api:
    before = compiled()
    api.catalogue({"item_id": "q", "skills": ["s"]})
    api.record(*(answer(f"s{n % 2}", "q") for n in range(300)))
    api.record(answer("s0", "q", group_id="g"))
    api.record(answer("s0", "q", timestamp=None))
    api.predict("s0", "q", group_id="g")
    api.submit("forecast", student_id="s1", item_ids=["q"])
    api.read("mastery", student_id="s1")
    assert before and compiled() == before
"""


def test_a_ready_worker_has_every_kernel_that_requests_need(request):
    script = f"import sys; sys.path.insert(0, {str(request.config.rootpath)!r})\n{COMPILES_NOTHING}"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_cache_of_kernels_watches_every_file_that_they_take_constants_from():
    """numba itself watches only the file of the function that it compiles."""
    root = Path(estimates.__file__).parents[3]
    for source in compiling.SOURCES[:-1]:
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("tutortrace."):
                module = root.joinpath(*node.module.split(".")[1:])
                files = [module / name.name for name in node.names] if module.is_dir() else [module]
                assert {file.with_suffix(".py") for file in files} <= set(compiling.SOURCES)
    assert replay.predict.py_func.__qualname__.endswith(compiling._DIGEST)
