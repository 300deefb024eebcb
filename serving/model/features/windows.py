"""Which answers a prediction attends to, and windows for a whole log at once."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from tutortrace.schemas.inputs import Input
from tutortrace.serving.model.features.history import History, Queries
from tutortrace.serving.model.features.tokens import Tokens, tokenise

NO_ANSWER = -1

Cut = TypeVar("Cut", int, np.ndarray)


def window_start(cut: Cut, window: int) -> Cut:
    """Windows move in hops of half their length, so that many cuts share one."""
    hop = window // 2
    return (cut // hop - 1) * hop * (cut >= hop)


@dataclass(frozen=True, kw_only=True)
class Windows:
    """Stretches of a log's rows. Each field has one entry for each window."""

    start: np.ndarray  # the first row of its history
    first: np.ndarray  # the first row that it predicts
    end: np.ndarray  # one past the last row that it predicts

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, which: slice | np.ndarray) -> "Windows":
        return Windows(start=self.start[which], first=self.first[which], end=self.end[which])

    def __add__(self, other: "Windows") -> "Windows":
        return Windows(**{k: np.append(v, vars(other)[k]) for k, v in vars(self).items()})

    @property
    def answers(self) -> np.ndarray:
        """How many rows each window predicts."""
        return self.end - self.first

    def shuffled(self, random: np.random.Generator) -> "Windows":
        return self[random.permutation(len(self))]

    def packs(self, capacity: int) -> Iterator["Windows"]:
        """Yields windows of like length together. Each pack pads to about `capacity` rows."""
        lengths = self.end - self.start
        order = np.argsort(-lengths, kind="stable")
        done = 0
        while done < len(order):
            count = max(1, capacity // lengths[order[done]])
            yield self[order[done : done + count]]
            done += count


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Windows, padded to one shape. Along the token axis, history comes before candidates."""

    token: np.ndarray  # (windows, history + candidates): rows of the log's tokens
    cut: np.ndarray  # (windows, candidates): how many history tokens each may see
    answer: np.ndarray  # (windows, history + candidates): the row a token predicts, or NO_ANSWER


@dataclass(frozen=True, kw_only=True)
class TokenisedLog:
    """The tokens of many students' answers.

    A group's first answer is predicted from its history token, which has seen nothing of the
    group. Each later one has a second token, cut at the group's start.
    """

    tokens: Tokens
    # The rest have one entry an answer.
    history_token: np.ndarray
    candidate_token: np.ndarray
    cut: np.ndarray  # ascending
    student_start: np.ndarray
    correct: np.ndarray
    credit: np.ndarray

    @classmethod
    def of(
        cls, history: History, table: np.ndarray, inputs: Collection[Input], *, coarse_lag: bool
    ) -> "TokenisedLog":
        rows, cuts = np.arange(len(history)), history.cuts()
        later = np.flatnonzero(cuts != rows)
        asked = np.concatenate([rows, later])
        queries = Queries(
            student=history.student[asked],
            item=history.item[asked],
            cut=np.concatenate([rows, cuts[later]]),
            shown=history.shown()[asked],
            estimates=history.estimates[asked],
        )
        candidate_token = rows.copy()
        candidate_token[later] = len(rows) + np.arange(len(later))
        return cls(
            tokens=tokenise(inputs, history, table, queries, coarse_lag=coarse_lag),
            history_token=rows,
            candidate_token=candidate_token,
            cut=cuts,
            student_start=history.student_starts(),
            correct=history.correct.astype(np.float32),
            credit=history.credit.astype(np.float32),
        )

    def __len__(self) -> int:
        return len(self.cut)

    def served_windows(self, window: int) -> Windows:
        """Returns the windows in which serving would predict these answers."""
        start = self.student_start + window_start(self.cut - self.student_start, window)
        starts, firsts = np.unique(start, return_index=True)
        return Windows(start=starts, first=firsts, end=np.append(firsts[1:], len(self)))

    def batch(self, windows: Windows, *, candidates_only: bool) -> Batch:
        """Unless `candidates_only`, a history token that can be its own candidate is."""
        start, first, end = windows.start[:, None], windows.first[:, None], windows.end[:, None]
        last_cut = self.cut[end - 1]
        history_rows = start + np.arange((last_cut - start).max() + 1)
        inside = history_rows <= last_cut
        # Padding repeats a real token. It lies past every cut, where nothing attends to it.
        history_rows = np.minimum(history_rows, last_cut)
        own = inside & (history_rows >= first) & (self.cut[history_rows] == history_rows)

        rows = first + np.arange((end - first).max())
        asked = rows < end
        rows = np.minimum(rows, end - 1)
        if candidates_only:
            own[:] = False
        else:
            asked &= self.cut[rows] != rows
            leading = np.argsort(~asked, axis=1, kind="stable")[:, : asked.sum(axis=1).max()]
            rows, asked = (np.take_along_axis(a, leading, axis=1) for a in (rows, asked))

        return Batch(
            token=np.hstack([self.history_token[history_rows], self.candidate_token[rows]]),
            cut=self.cut[rows] - start,
            answer=np.where(np.hstack([own, asked]), np.hstack([history_rows, rows]), NO_ANSWER),
        )
