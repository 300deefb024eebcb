"""A typed client of the HTTP API. It belongs on an app's backend, where a key is safe."""

import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel

from tutortrace.schemas import api, bank, event_ids, tutoring
from tutortrace.schemas.api import Amendment, PredictRequest
from tutortrace.schemas.classes import (
    Caller,
    ClassBatch,
    ClassDeleted,
    ClassPage,
    ClassReceipt,
    ClassSummary,
    ClassUpdate,
    Merge,
    Merged,
)
from tutortrace.schemas.comparison import Comparison
from tutortrace.schemas.imports import ImportPage, ImportReport, ImportUndone, StoredImport
from tutortrace.schemas.quality import Acknowledged, Acknowledgement, Alert, AlertList, Quality
from tutortrace.schemas.ranking import NamedSkill, Ranking, RankingRequest
from tutortrace.schemas.records import Interaction, Item
from tutortrace.schemas.turns import InteractionBatch, InteractionReceipt
from tutortrace.schemas.tutoring import Mastery, Recommendations, RecommendRequest, Skill

__all__ = [
    "Amendment",
    "ApiError",
    "ClassUpdate",
    "Client",
    "Interaction",
    "Item",
    "NamedSkill",
    "PredictRequest",
    "RecommendRequest",
    "Skill",
]

Reply = TypeVar("Reply", bound=BaseModel)
_RETRIED = (429, 502, 503, 504)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 10.0  # seconds


class ApiError(Exception):
    """The service refused a request. `code` is stable; the message is for people."""

    def __init__(self, status: int, code: str, detail: str, field: str | None = None) -> None:
        super().__init__(detail)
        self.status, self.code, self.field = status, code, field


class _HistoryPage(BaseModel):
    interactions: list[Interaction]
    next_cursor: str | None


class Client:
    """Retries after a lost connection or a 503, then raises httpx's error or `ApiError`."""

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        key: str | None = None,
        *,
        timeout: float = 15.0,
        retries: int = 4,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
        self._http = httpx.Client(
            base_url=url, headers=headers, timeout=timeout, transport=transport
        )
        self._retries = retries

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def record(
        self,
        interactions: Iterable[Interaction],
        *,
        recommend: RecommendRequest | None = None,
        sent_at: int | str | None = None,
    ) -> InteractionReceipt:
        """Stores answers. Look at the receipt's `rejected`.

        An answer without an `event_id` is given one in place, so sending it again is safe too.
        With a timestamp, it gets the same one every time. With `recommend`, the receipt also has a
        `recommendation` that knows these answers. `sent_at` is now, by the clock that timed them.
        """
        batch = InteractionBatch(
            interactions=list(interactions), **_without_none(recommend=recommend, sent_at=sent_at)
        )
        attempts: defaultdict[tuple[object, ...], list[object]] = defaultdict(list)
        for answer in (answer for answer in batch.interactions if not answer.event_id):
            slot, marks = (answer.student_id, answer.item_id, answer.timestamp), dict(answer)
            attempts[slot].append(marks)
            named = event_ids.of_the_client(*slot, attempts[slot].index(marks) + 1)
            answer.event_id = named if answer.timestamp else uuid.uuid4().hex
        return self._call(InteractionReceipt, "POST", "interactions", batch)

    def history(
        self,
        student_id: str,
        *,
        newest_first: bool = False,
        page_size: int | None = None,
        voided: bool = False,
    ) -> Iterator[Interaction]:
        """Yields a student's answers. `voided` includes voided ones, and gives each a `void`."""
        query = {"student_id": student_id, "newest_first": newest_first, "limit": page_size}
        for page in self._pages(
            api.InteractionPage if voided else _HistoryPage,
            "interactions",
            voided=voided or None,
            **query,
        ):
            yield from page.interactions

    def amend(
        self,
        student_id: str,
        event_id: str,
        *,
        correct: bool | None = None,
        score: float | None = None,
        void: bool | None = None,
        clear_score: bool = False,
        timestamp: int | str | None = None,
    ) -> api.AmendedInteraction:
        """None leaves a field as it is. `clear_score` removes the score."""
        if clear_score and score is not None:
            raise ValueError("Give either a score or clear_score.")
        changes = _without_none(correct=correct, score=score, void=void, timestamp=timestamp)
        if clear_score:
            changes["score"] = None
        body = api.Amendment(student_id=student_id, event_id=event_id, **changes)
        return self._call(api.AmendedInteraction, "POST", "interactions/amend", body)

    def amend_batch(self, amendments: Iterable[Amendment]) -> tutoring.AmendmentReceipt:
        """Look at the receipt's `rejected`."""
        body = tutoring.AmendmentBatch(amendments=list(amendments))
        return self._call(tutoring.AmendmentReceipt, "POST", "interactions/amend/batch", body)

    def predict(
        self,
        student_id: str,
        item_ids: list[str],
        *,
        at: int | str | None = None,
        group_id: str | None = None,
    ) -> api.Predictions:
        options = _without_none(at=at, group_id=group_id)
        body = PredictRequest(student_id=student_id, item_ids=item_ids, **options)
        return self._call(api.Predictions, "POST", "predict", body)

    def predict_batch(self, requests: Iterable[PredictRequest]) -> list[api.Predictions]:
        body = api.PredictBatch(requests=list(requests))
        return self._call(api.BatchResults, "POST", "predict/batch", body).results

    def mastery(
        self,
        student_id: str,
        *,
        at: int | str | None = None,
        skill: str | list[str] | None = None,
        course: str | None = None,
    ) -> Mastery:
        return self._call(
            Mastery, "GET", "mastery", student_id=student_id, at=at, skill=skill, course=course
        )

    def mastery_batch(
        self,
        student_ids: Iterable[str],
        *,
        skills: list[str] | None = None,
        at: int | str | None = None,
        practised: bool | None = None,
        course: str | None = None,
    ) -> tutoring.ClassMastery:
        options = _without_none(skills=skills, at=at, practised=practised, course=course)
        body = tutoring.MasteryBatch(student_ids=list(student_ids), **options)
        return self._call(tutoring.ClassMastery, "POST", "mastery/batch", body)

    def class_mastery(
        self,
        class_id: str,
        *,
        skills: list[str] | None = None,
        at: int | str | None = None,
        practised: bool | None = None,
        course: str | None = None,
        page_size: int | None = None,
    ) -> Iterator[tutoring.StudentMastery]:
        """Yields each member's mastery, ordered by id."""
        options = _without_none(
            skills=skills, at=at, practised=practised, course=course, limit=page_size
        )
        body = tutoring.MasteryBatch(class_id=class_id, cursor=None, **options)
        while True:
            page = self._call(tutoring.ClassMastery, "POST", "mastery/batch", body)
            yield from page.students
            if (cursor := page.next_cursor) is None:
                return
            body.cursor = cursor

    def ranking(
        self,
        class_id: str | None = None,
        *,
        student_ids: Iterable[str] | None = None,
        skills: Iterable[NamedSkill] | None = None,
    ) -> Ranking:
        """Ranks a whole class, or these students, by who needs help."""
        options = _without_none(class_id=class_id, student_ids=student_ids, skills=skills)
        return self._call(Ranking, "POST", "mastery/ranking", RankingRequest(**options))

    def mastery_history(
        self, student_id: str, skill: str, *, limit: int | None = None, course: str | None = None
    ) -> tutoring.MasteryHistory:
        query = {"student_id": student_id, "skill": skill, "limit": limit, "course": course}
        return self._call(tutoring.MasteryHistory, "GET", "mastery/history", None, **query)

    def reviews(
        self,
        student_id: str,
        *,
        course: str | None = None,
        before: int | str | None = None,
        page_size: int | None = None,
    ) -> Iterator[tutoring.Review]:
        """Yields the student's skills and cards by when they fall due, future ones too."""
        query = {"student_id": student_id, "course": course, "before": before, "limit": page_size}
        for page in self._pages(tutoring.ReviewPage, "reviews", **query):
            yield from page.reviews

    def forecast(
        self,
        student_id: str,
        item_ids: list[str],
        *,
        at: int | str | None = None,
        pass_mark: float | None = None,
        grouped: bool | None = None,
    ) -> tutoring.StudentForecast:
        options = _without_none(at=at, pass_mark=pass_mark, grouped=grouped)
        body = tutoring.ForecastRequest(student_id=student_id, item_ids=item_ids, **options)
        return self._call(tutoring.Forecasts, "POST", "forecast", body).students[0]

    def class_forecast(
        self,
        class_id: str,
        item_ids: list[str],
        *,
        at: int | str | None = None,
        pass_mark: float | None = None,
        grouped: bool | None = None,
    ) -> Iterator[tutoring.StudentForecast]:
        """Yields each member's forecast, ordered by id."""
        options = _without_none(at=at, pass_mark=pass_mark, grouped=grouped)
        body = tutoring.ForecastRequest(
            class_id=class_id, item_ids=item_ids, cursor=None, **options
        )
        while True:
            page = _parsed(tutoring.Forecasts, self._send("POST", "forecast", body, True))
            yield from page.students
            if (cursor := page.next_cursor) is None:
                return
            body.cursor = cursor

    def recommend(
        self,
        student_id: str | None = None,
        k: int = 5,
        *,
        target: float | None = None,
        skills: list[str] | None = None,
        topics: list[str] | None = None,
        item_ids: list[str] | None = None,
        exclude: list[str] | None = None,
        similar_to: str | None = None,
        recent: int | None = None,
        at: int | str | None = None,
        strategy: tutoring.Strategy | None = None,
        course: str | None = None,
        goal: list[str] | None = None,
        max_per_skill: int | None = None,
        easier: bool | None = None,
        class_id: str | None = None,
    ) -> Recommendations:
        """Takes either a student or a `class_id`."""
        filters = _without_none(skills=skills, topics=topics, item_ids=item_ids, exclude=exclude)
        options = _without_none(
            target=target,
            similar_to=similar_to,
            recent=recent,
            at=at,
            strategy=strategy,
            course=course,
            goal=goal,
            max_per_skill=max_per_skill,
            easier=easier,
        )
        whom = _without_none(student_id=student_id, class_id=class_id)
        body = RecommendRequest(k=k, **whom, **filters, **options)
        return self._call(Recommendations, "POST", "recommend", body)

    def similar(
        self,
        item_id: str,
        k: int = 10,
        *,
        skill: str | list[str] | None = None,
        topic: str | list[str] | None = None,
        course: str | None = None,
        exclude: list[str] | None = None,
        min_score: float | None = None,
        diversity: float | None = None,
        by: api.Signal | None = None,
    ) -> api.Neighbours:
        query = {"item_id": item_id, "k": k, "skill": skill, "topic": topic, "course": course}
        query |= {"exclude": exclude, "min_score": min_score, "diversity": diversity, "by": by}
        return self._call(api.Neighbours, "GET", "items/similar", None, **query)

    def similar_to(
        self,
        item_ids: list[str],
        k: int = 10,
        *,
        exclude: list[str] | None = None,
        min_score: float | None = None,
        diversity: float | None = None,
        by: api.Signal | None = None,
        skill: str | list[str] | None = None,
        topic: str | list[str] | None = None,
        course: str | None = None,
    ) -> api.Neighbours:
        """Finds the items that are most like all of these."""
        filters = _without_none(exclude=exclude, skill=skill, topic=topic, course=course)
        options = _without_none(min_score=min_score, diversity=diversity, by=by)
        body = api.SimilarRequest(item_ids=item_ids, k=k, **filters, **options)
        return self._call(api.Neighbours, "POST", "items/similar", body)

    def similarity(self, pairs: Sequence[tuple[str, str]]) -> api.PairScores:
        body = api.PairBatch(pairs=list(pairs))
        return self._call(api.PairScores, "POST", "items/similarity", body)

    def match(self, text: str, k: int = 10, *, course: str | None = None) -> bank.Matches:
        """Finds the items and skills that fit a draft, and stores nothing."""
        body = bank.MatchRequest(text=text, k=k, **_without_none(course=course))
        return self._call(bank.Matches, "POST", "items/match", body)

    def items(
        self,
        *,
        item_id: str | None = None,
        page_size: int | None = None,
        search: str | None = None,
        skill: str | None = None,
        course: str | None = None,
    ) -> Iterator[Item]:
        query = {"item_id": item_id, "search": search, "skill": skill, "limit": page_size}
        for page in self._pages(api.ItemPage, "items", course=course, **query):
            yield from page.items

    def item_html(self, item_id: str) -> str | None:
        """Gives its text, if it has one, as HTML and MathML that run and load nothing."""
        page = self._call(api.ItemPage, "GET", "items", item_id=item_id, html=True)
        return (page.html or {}).get(item_id)

    def skills(self, *, page_size: int | None = None, course: str | None = None) -> Iterator[Skill]:
        for page in self._pages(tutoring.SkillPage, "skills", limit=page_size, course=course):
            yield from page.skills

    def me(self) -> Caller:
        return self._call(Caller, "GET", "me")

    def update_items(
        self,
        items: Iterable[Item],
        *,
        shared: bool | None = None,
        expected_skills: dict[str, list[str]] | None = None,
    ) -> int:
        """Needs an admin's or a teacher's key, as do the rest.

        A field that was not set stays, and None clears it. With `shared`, items that belong to a
        class become the whole installation's. `expected_skills` are those that you last saw, by
        item: if they have changed, nothing is stored.
        """
        options = _without_none(shared=shared, expected_skills=expected_skills)
        body = api.ItemBatch(items=list(items), **options)
        return self._call(api.ItemReceipt, "POST", "items", body).stored

    def erase(self, student_id: str, *, exact: bool | None = None) -> int:
        """Erases every account of the person, and gives the number of answers removed."""
        erased = self._call(api.Erased, "DELETE", "students", student_id=student_id, exact=exact)
        return erased.deleted

    def accounts(self, student_id: str) -> list[str]:
        """Gives the ids that `erase` would remove."""
        preview = self._call(api.Erased, "DELETE", "students", student_id=student_id, dry_run=True)
        return preview.accounts or []

    def erase_by_prefix(self, prefix: str, *, expected: int | None = None) -> api.Erased:
        """This is a dry run unless `expected` is set to the `students` that a dry run returned."""
        query = {"prefix": prefix, "expected": expected, "dry_run": expected is None}
        return _parsed(api.Erased, self._send("DELETE", "students", None, True, **query))

    def merge(self, student_id: str, *, into: str) -> int:
        """Gives the number of answers moved."""
        body = Merge(student_id=student_id, into=into)
        return self._call(Merged, "POST", "students/merge", body).moved

    def update_classes(self, updates: Iterable[ClassUpdate]) -> int:
        body = ClassBatch(classes=list(updates))
        return _parsed(ClassReceipt, self._send("POST", "classes", body, True)).stored

    def delete_class(self, class_id: str, *, erase: bool = False, dry_run: bool = False) -> int:
        """Gives the number of students erased. It waits for as long as they take."""
        query = {"class_id": class_id, "erase": erase, "dry_run": dry_run}
        response = self._send("DELETE", "classes", None, True, **query)
        return _parsed(ClassDeleted, response).erased

    def upload(
        self,
        path: str | PathLike[str],
        *,
        class_id: str | None = None,
        dry_run: bool = False,
        **flags: Any,
    ) -> ImportReport:
        """Takes the flags of `tutortrace import`, such as `time_zone="Europe/London"`.

        It is never retried, since a file with `append` would be stored twice.
        """
        response = self._http.post(
            "/v1/imports",
            content=Path(path).read_bytes(),
            params=_without_none(
                class_id=class_id, dry_run=dry_run, **{"name": Path(path).name} | flags
            ),
            timeout=httpx.Timeout(self._http.timeout.connect, read=None),
        )
        return _parsed(ImportReport, response)

    def undo_import(self, import_id: int) -> int:
        """Gives the number of answers removed."""
        response = self._send("DELETE", "imports", None, True, import_id=import_id)
        return _parsed(ImportUndone, response).removed

    def imports(
        self, *, class_id: str | None = None, page_size: int | None = None
    ) -> Iterator[StoredImport]:
        for page in self._pages(ImportPage, "imports", class_id=class_id, limit=page_size):
            yield from page.imports

    def classes(self, *, page_size: int | None = None) -> Iterator[ClassSummary]:
        for page in self._pages(ClassPage, "classes", limit=page_size):
            yield from page.classes

    def update_skills(self, skills: Iterable[Skill]) -> int:
        """A field that was not set stays, and None clears it."""
        body = tutoring.SkillBatch(skills=list(skills))
        return self._call(tutoring.SkillReceipt, "POST", "skills", body).stored

    def students(
        self,
        *,
        search: str | None = None,
        page_size: int | None = None,
        class_id: str | None = None,
    ) -> Iterator[tutoring.StudentSummary]:
        query = {"search": search, "class_id": class_id, "limit": page_size}
        for page in self._pages(tutoring.StudentPage, "students", **query):
            yield from page.students

    def item_statistics(
        self,
        *,
        item_id: str | None = None,
        flag: tutoring.Flag | None = None,
        page_size: int | None = None,
        course: str | None = None,
        search: str | None = None,
    ) -> Iterator[tutoring.ItemStatistics]:
        query = {"item_id": item_id, "flag": flag, "limit": page_size, "course": course}
        for page in self._pages(
            tutoring.ItemStatisticsPage, "items/statistics", search=search, **query
        ):
            yield from page.items

    def void_item(self, item_id: str, *, before: int | str | None = None, void: bool = True) -> int:
        """Returns the number of answers changed. It waits for as long as they take."""
        body = tutoring.ItemVoid(item_id=item_id, void=void, **_without_none(before=before))
        return _parsed(tutoring.VoidReceipt, self._send("POST", "items/void", body, True)).changed

    def regrade(
        self,
        item_id: str,
        keys: Iterable[str] = (),
        *,
        before: int | str | None = None,
        undo: bool = False,
    ) -> int:
        """Marks right the answers with one of these responses. Returns the number changed."""
        options = _without_none(before=before, undo=undo or None)
        body = tutoring.Regrade(item_id=item_id, keys=list(keys), **options)
        return _parsed(
            tutoring.VoidReceipt, self._send("POST", "items/regrade", body, True)
        ).changed

    def suggestions(
        self, *, course: str | None = None, page_size: int | None = None
    ) -> Iterator[bank.Suggestion]:
        """Yields skills for the items that have none."""
        query = {"course": course, "limit": page_size}
        for page in self._pages(bank.SuggestionPage, "items/suggestions", **query):
            yield from page.items

    def groups(self, *, course: str | None = None) -> Iterator[bank.ItemGroup]:
        """Yields groups of like items that have no skills."""
        for page in self._pages(bank.GroupPage, "items/groups", course=course):
            yield from page.groups

    def duplicates(
        self, *, course: str | None = None, page_size: int | None = None
    ) -> Iterator[bank.ItemGroup]:
        for page in self._pages(bank.GroupPage, "items/duplicates", course=course, limit=page_size):
            yield from page.groups

    def rename_skill(self, skill: str, to: str, *, course: str | None = None) -> int:
        """Returns the number of items. Never retried: a second one would not find the skill."""
        body = tutoring.SkillRename(skill=skill, to=to, **_without_none(course=course))
        response = self._http.post(
            "/v1/skills/rename",
            json=body.model_dump(exclude_unset=True),
            timeout=httpx.Timeout(self._http.timeout.connect, read=None),
        )
        return _parsed(tutoring.SkillRenamed, response).items

    def remove_skill(self, skill: str, *, course: str | None = None) -> None:
        self._call(tutoring.SkillRemoved, "DELETE", "skills", skill=skill, course=course)

    def models(self) -> api.ModelList:
        return self._call(api.ModelList, "GET", "models")

    def report(self, version: str) -> str:
        """Returns a model's report, as HTML."""
        return _checked(self._send("GET", f"models/{quote(version, safe='')}/report")).text

    def compare(self, version: str, against: str | None = None) -> Comparison:
        """Waits for as long as the store takes to replay."""
        response = self._http.get(
            f"/v1/models/{quote(version, safe='')}/comparison",
            params=_without_none(against=against),
            timeout=httpx.Timeout(self._http.timeout.connect, read=None),
        )
        return _parsed(Comparison, response)

    def promote(self, version: str, *, serving: str | None = None) -> api.ModelList:
        """With `serving`, here and in a rollback, only if that version serves now."""
        route = f"models/{quote(version, safe='')}/promote"
        return self._call(api.ModelList, "POST", route, serving=serving)

    def rollback(self, *, serving: str | None = None, to: str | None = None) -> api.ModelList:
        """Never retried: a second one would go back a further version."""
        response = self._http.post(
            "/v1/models/rollback", params=_without_none(serving=serving, to=to)
        )
        return _parsed(api.ModelList, response)

    def quality(self, days: int = 30, *, class_id: str | None = None) -> Quality:
        return self._call(Quality, "GET", "quality", days=days, class_id=class_id)

    def alerts(self, *, class_id: str | None = None) -> list[Alert]:
        return self._call(AlertList, "GET", "alerts", class_id=class_id).alerts

    def acknowledge(self, alert_ids: Iterable[int]) -> list[int]:
        """Returns those of the alerts that were still held."""
        body = Acknowledgement(alert_ids=list(alert_ids))
        return self._call(Acknowledged, "POST", "alerts/acknowledge", body).alert_ids

    def _pages(self, page_type: type[Any], route: str, **query: Any) -> Iterator[Any]:
        page = self._call(page_type, "GET", route, **query)
        yield page
        while page.next_cursor is not None:
            page = self._call(page_type, "GET", route, cursor=page.next_cursor, **query)
            yield page

    def _call(
        self,
        reply: type[Reply],
        method: str,
        route: str,
        body: BaseModel | None = None,
        **query: Any,
    ) -> Reply:
        return _parsed(reply, self._send(method, route, body, **query))

    def _send(
        self,
        method: str,
        route: str,
        body: BaseModel | None = None,
        no_read_timeout: bool = False,
        /,
        **query: Any,
    ) -> httpx.Response:
        content = body and body.model_dump(exclude_unset=True)  # times stay milliseconds
        timeout = self._http.timeout
        if no_read_timeout:
            timeout = httpx.Timeout(timeout.connect, read=None)
        request = self._http.build_request(
            method, f"/v1/{route}", json=content, params=_without_none(**query), timeout=timeout
        )
        for attempt in range(self._retries):
            try:
                response = self._http.send(request)
                if response.status_code not in _RETRIED:
                    return response
                retry_after = response.headers.get("Retry-After", "")
            except httpx.TransportError:
                retry_after = ""
            pause = int(retry_after) if retry_after.isdecimal() else _FIRST_PAUSE * 2**attempt
            time.sleep(min(pause, _LONGEST_PAUSE))
        return self._http.send(request)


def _without_none(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _parsed(reply: type[Reply], response: httpx.Response) -> Reply:
    """Ignores unknown fields, which a later release may add."""
    return reply.model_validate_json(_checked(response).content, extra="ignore")


def _checked(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    if response.headers.get("Content-Type") != "application/problem+json":  # from a proxy
        raise ApiError(response.status_code, "http_error", response.reason_phrase)
    problem = api.Problem.model_validate_json(response.content)
    raise ApiError(problem.status, problem.code, problem.detail, problem.field)
