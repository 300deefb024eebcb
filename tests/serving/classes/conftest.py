import uuid

import pytest

from tests.support.api import T0, Api, answer
from tutortrace.serving.store.students import classes

# Whatever belongs to the other class has this in its id, its name or its text.
SECRET = "secret"
OURS, THEIRS = "class 7b", f"class {SECRET}"


class School:
    """Ada is in 7b, `secret-eve` in the other class, and Sam in both. Each class has a course."""

    def __init__(self, site, api):
        self.site, self.api, self.admin = site, api, site.key("admin")
        api.use(self.admin).submit(
            "classes",
            classes=[
                {"class_id": "7b", "names": {"ada": "Ada Ödön"}, "add": ["sam"]},
                {"class_id": SECRET, "names": {"secret-eve": "Secret Name"}, "add": ["sam"]},
            ],
        )
        with api.service.worker.database.write() as connection:
            for class_id, course in (("7b", OURS), (SECRET, THEIRS)):
                classes.claim_course(connection, classes.number_of(connection, class_id), course)
        self.items = {"shared": None, f"{OURS}/q": OURS, f"{THEIRS}/q": THEIRS}
        api.catalogue(
            *(
                {
                    "item_id": f"{stem}{n}",
                    "course": course,
                    "skills": [f"{stem} skill"] if n < 2 else None,
                    "text": f"Add the fractions in {stem}" if n % 2 else "The same words",
                }
                for stem, course in self.items.items()
                for n in range(4)
            )
        )
        api.submit("skills", skills=[{"skill": f"{SECRET} declared", "course": THEIRS}])
        taken = {"ada": ["shared", f"{OURS}/q"], "secret-eve": ["shared", f"{THEIRS}/q"]}
        for student, stems in (taken | {"sam": list(self.items)}).items():
            item_ids = [f"{stem}{n}" for n in range(4) for stem in stems]
            api.record(
                *(
                    answer(student, item, timestamp=T0 + 1000 * n, event_id=item)
                    for n, item in enumerate(item_ids)
                )
            )

    def acting_as(self, role, *class_ids):
        return self.api.use(self.site.key(role, *class_ids))


@pytest.fixture
def school(store):
    with Api(store, auth=True) as api:
        yield School(store, api)


def statement(student, verb="answered", **fields):
    return {
        "id": str(uuid.uuid4()),
        "actor": {"account": {"homePage": "https://school.example", "name": student}},
        "verb": {"id": f"http://adlnet.gov/expapi/verbs/{verb}"},
        "object": {"id": f"https://school.example/{student}", "definition": {"name": {"en": "Q"}}},
        "result": {"success": True},
        "timestamp": "2024-01-01T00:00:00Z",
    } | fields
