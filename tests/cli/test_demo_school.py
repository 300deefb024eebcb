import csv

from tests.support.api import Api
from tutortrace.cli.demo_school import WRONG_KEY, write_school
from tutortrace.schemas import clock


def test_the_school_has_something_for_every_view(site, tmp_path):
    now = clock.now()
    school = write_school(tmp_path / "school", now)
    with school.recent.open() as file:
        times = [int(row["timestamp"]) for row in csv.DictReader(file)]
    assert school.trained_at < min(times) and now - 2 * clock.DAY_MS < max(times) <= now

    files = school.earlier, school.recent, "--items", school.items, "--skills", school.skills
    site.run("import", *files)
    with Api(site) as api:
        suspects = api.read("items/statistics", flag="suspect_key")["items"]
        assert [item["item_id"] for item in suspects] == [WRONG_KEY]
        assert any(skill["prerequisites"] for skill in api.read("skills")["skills"])
        ids = [row["student_id"] for row in api.read("students", search="student-a")["students"]]
        students = api.submit("mastery/batch", student_ids=ids)["students"]
    statuses = {skill["status"] for student in students for skill in student["skills"]}
    assert statuses == {"unseen", "learning", "struggling", "mastered", "review"}
