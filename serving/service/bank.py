"""What an item bank can tell its author with no answers and no training."""

import heapq

import numpy as np

from tutortrace.schemas import bank as api
from tutortrace.schemas import limits
from tutortrace.schemas.records import Item
from tutortrace.serving.engine.view import View
from tutortrace.serving.model.catalogue import NO_ROWS, Catalogue
from tutortrace.serving.model.inference.similarity import SimilarityIndex
from tutortrace.serving.service.part import ScopedPart
from tutortrace.serving.store.answers import ownership, samples
from tutortrace.serving.tutoring import bank


class BankService(ScopedPart):
    def match(self, request: api.MatchRequest) -> api.Matches:
        view = self.scope.view()
        catalogue, index = view.catalogue, view.predictor.similarity()
        among = catalogue.among(None, None, request.course)
        matches = index.match(request.text, request.k + bank.VOTERS, among)
        voters = [pair for pair in matches if catalogue[pair[0]].skills][: bank.VOTERS]
        if len(voters) < bank.VOTERS:
            voters = index.match(request.text, bank.VOTERS, among & (catalogue.skill_counts > 0))
        return api.Matches(
            items=[api.MatchedItem(item_id=i, score=score) for i, score in matches[: request.k]],
            skills=bank.voted_skills(catalogue, voters),
        )

    def suggestions(self, limit: int, cursor: str | None, course: str | None) -> api.SuggestionPage:
        """A page of a large bank ends early, with a cursor."""
        view = self.scope.view()
        catalogue, index, editable = self._bank(view, course)
        tagged = catalogue.active & (catalogue.skill_counts > 0)
        learned = view.predictor.training_answers
        limit = min(limit, max(1, limits.COMPARISONS // max(1, int(tagged.sum()))))
        untagged, not_editable = self._untagged(catalogue, editable & ~tagged, course)
        item_ids = heapq.nsmallest(limit + 1, (one for one in untagged if one > (cursor or "")))
        page = api.SuggestionPage(
            items=[],
            total=len(untagged),
            not_editable=not_editable,
            next_cursor=_next_cursor(item_ids, limit),
        )
        for item in (catalogue.get(one) or Item(item_id=one) for one in item_ids[:limit]):
            # Other courses lend their skills' names only while this one has none.
            among = tagged & _in_course(catalogue, item.course)
            among, voters = among if among.any() else tagged, []
            if item.text:
                voters = index.match(item.text, bank.VOTERS, among)
            # Questions of one quiz share a topic, which does not say that they share a skill.
            is_described = item.embedding or item.parts or item.features or item.item_id in learned
            if not voters and is_described and index.knows(item.item_id):
                voters = index.nearest(item.item_id, bank.VOTERS, among)
            skills = bank.voted_skills(catalogue, voters)
            page.items.append(
                api.Suggestion(item_id=item.item_id, skills=skills, proposed=bank.proposed(skills))
            )
        return page

    def _untagged(
        self, catalogue: Catalogue, listed: np.ndarray, course: str | None
    ) -> tuple[set[str], int]:
        """Returns the ids that the key may tag, and how many other answered ones have no skills."""
        key_classes, item_ids = self.scope.key.classes, set(catalogue.ids(np.flatnonzero(listed)))
        with self.database.read() as connection:
            answered = samples.answered_ids(connection, key_classes)
            strays = set() if course else {one for one in answered if one not in catalogue}
            if key_classes is None:
                return item_ids | strays, 0
            for number in key_classes:
                own = ownership.answered_by(connection, strays, number)
                item_ids |= own - ownership.answered_by_others(connection, own, number)
        bare = catalogue.among(None, None, course) & (catalogue.skill_counts == 0)
        unskilled = strays | answered.intersection(catalogue.ids(np.flatnonzero(bare)))
        return item_ids, len(unskilled - item_ids)

    def groups(self, cursor: str | None, course: str | None) -> api.GroupPage:
        """Groups the next items that have text and no skills."""
        catalogue, index, editable = self._bank(self.scope.view(), course)
        editable = editable & (catalogue.skill_counts == 0) & index.texts.has_text[: len(editable)]
        item_ids = catalogue.ids_after(editable, cursor, limits.GROUPED + 1)
        rows = catalogue.rows.find(item_ids[: limits.GROUPED])
        alike = bank.alike_groups(index.texts, rows) if item_ids else ()
        return api.GroupPage(
            groups=[api.ItemGroup(item_ids=catalogue.ids(group)) for group in alike],
            next_cursor=_next_cursor(item_ids, limits.GROUPED),
        )

    def duplicates(self, limit: int, cursor: str | None, course: str | None) -> api.GroupPage:
        """The groups are in the order of their first ids."""
        catalogue, index, editable = self._bank(self.scope.view(), course)
        rows = np.flatnonzero(editable & index.texts.has_text[: len(editable)])
        groups = (sorted(catalogue.ids(g)) for g in bank.duplicate_groups(index.texts, rows))
        first_groups = heapq.nsmallest(
            limit + 1, (ids for ids in groups if ids[0] > (cursor or ""))
        )
        return api.GroupPage(
            groups=[api.ItemGroup(item_ids=item_ids) for item_ids in first_groups[:limit]],
            next_cursor=_next_cursor([item_ids[0] for item_ids in first_groups], limit),
        )

    def _bank(
        self, view: View, course: str | None
    ) -> tuple[Catalogue, SimilarityIndex, np.ndarray]:
        """The last marks the active items that the key may change."""
        among, editable = (
            view.catalogue.among(None, None, course),
            self.scope.editable(view.catalogue),
        )
        return (
            view.catalogue,
            view.predictor.similarity(),
            among if editable is None else among & editable,
        )


def _in_course(catalogue: Catalogue, course: str | None) -> np.ndarray:
    if course:
        return catalogue.among(None, None, course)
    return ~catalogue.mask(np.concatenate([NO_ROWS, *catalogue.courses.values()]))


def _next_cursor(item_ids: list[str], limit: int) -> str | None:
    return item_ids[limit - 1] if len(item_ids) > limit else None
