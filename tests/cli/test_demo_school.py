from tests.support.api import Api
from tutortrace.cli.demo_school import LEAKED, RECENT_DAYS, WRONG_KEY, write_school
from tutortrace.schemas import clock


def test_the_school_has_something_for_every_view(site, tmp_path):
    now = clock.now()
    school = write_school(tmp_path / "school", now)
    first, last = (now - school.recent[place].timestamp for place in (0, -1))
    assert 0 <= last < 2 * clock.DAY_MS and first < (RECENT_DAYS + 1) * clock.DAY_MS

    site.run("import", school.earlier, "--items", school.items, "--skills", school.skills)
    with Api(site) as api:
        assert api.service.answers.record(school.recent).stored == len(school.recent)
        drifted = api.read("items/statistics", flag="drifted")["items"]
        assert [item["item_id"] for item in drifted] == [LEAKED]
        suspects = api.read("items/statistics", flag="suspect_key")["items"]
        assert [item["item_id"] for item in suspects] == [WRONG_KEY]
        assert any(skill["prerequisites"] for skill in api.read("skills")["skills"])
        ids = [row["student_id"] for row in api.read("students", search="student-a")["students"]]
        students = api.submit("mastery/batch", student_ids=ids)["students"]
    statuses = {skill["status"] for student in students for skill in student["skills"]}
    assert statuses == {"unseen", "learning", "struggling", "mastered", "review"}
