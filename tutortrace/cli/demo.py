"""The `demo` command: a simulated school, with a model trained on it, served without keys."""

import json
import os
from pathlib import Path

from tutortrace.cli import data, train
from tutortrace.cli.operate import LOOPBACK, Port, serve
from tutortrace.cli.options import home, open_service
from tutortrace.schemas import clock, limits
from tutortrace.schemas.roles import Role
from tutortrace.training.presets import Preset

TEACHERS_CLASS = "7b"


def demo(port: Port = 8000) -> None:
    """Train on a simulated course and serve it. Real data is not touched."""
    from tutortrace.serving.http import server

    server.require_free(LOOPBACK, port)
    folder = home() / "demo"
    os.environ["TUTORTRACE_HOME"] = str(folder)
    os.environ.pop("TUTORTRACE_DATABASE_URL", None)
    if not open_service().models.listed().models:
        _build(folder)
    teacher = open_service().keys.create(Role.TEACHER, "demo", [TEACHERS_CLASS])
    print(_invitation(f"http://{LOOPBACK}:{port}", folder, teacher), flush=True)
    serve(port=port, no_auth=True)


def _build(folder: Path) -> None:
    """The model is registered last, so that a demo that was interrupted is built again."""
    from tutortrace.cli.demo_school import RETIRED, write_school
    from tutortrace.schemas.records import Item
    from tutortrace.serving.files.options import ReadOptions
    from tutortrace.serving.model.inference.bundle import Bundle
    from tutortrace.serving.scratch import scratch

    school, model = write_school(folder, clock.now()), folder / "model"
    with scratch(folder) as elsewhere:
        # Training registers its model at once, so it gets a store of its own.
        os.environ["TUTORTRACE_HOME"] = str(elsewhere)
        train.train(ReadOptions(), school.earlier, school.items, preset=Preset.QUICK, out=model)
        os.environ["TUTORTRACE_HOME"] = str(folder)
    data.import_(ReadOptions(), school.earlier, school.items, school.skills)
    service = open_service()
    service.classes.update(school.classes)
    # Live quality leaves out imports, since they may be what the model was trained on.
    for start in range(0, len(school.recent), limits.BATCH):
        service.answers.record(school.recent[start : start + limits.BATCH])
    service.items.update([Item(item_id=RETIRED, active=False)])
    service.models.promote(service.models.add(Bundle.read(model)))


def _invitation(address: str, folder: Path, teacher: str) -> str:
    def post(route: str, body: object) -> str:
        header = "-H 'Content-Type: application/json'"
        return f"  curl -s {address}/v1/{route} {header} \\\n    -d '{json.dumps(body)}'"

    answer = {"student_id": "ada", "item_id": "sim-item-1", "correct": True}
    return "\n".join(
        [
            "\nThe students and items here are simulated. Try:\n",
            post("interactions", {"interactions": [answer]}),
            post("predict", {"student_id": "ada", "item_ids": ["sim-item-2", "sim-item-9"]}),
            f"  curl -s '{address}/v1/items/similar?item_id=sim-item-1&k=3'",
            post("recommend", {"student_id": "ada", "k": 3}),
            f"\nOther commands reach this demo with TUTORTRACE_HOME={folder}",
            f"Every route: {address}/docs",
            f"Console: {address}/console",
            f"As the teacher of {TEACHERS_CLASS}: {address}/console#key?value={teacher}\n",
        ]
    )
