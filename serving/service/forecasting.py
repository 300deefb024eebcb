"""Forecasts of a score, for a student or a class."""

from tutortrace.schemas import clock
from tutortrace.schemas import tutoring as api
from tutortrace.serving.service.scope import Scope
from tutortrace.serving.tutoring.forecast import Forecaster

PAGE_STUDENTS, PAGE_CELLS = 200, 10_000  # in one reply; cells are its students times its items


def forecast(scope: Scope, request: api.ForecastRequest) -> api.Forecasts:
    size = min(PAGE_STUDENTS, PAGE_CELLS // len(request.item_ids))
    if request.class_id:
        number, student_ids, has_more = scope.members(request.class_id, size, request.cursor)
    else:
        student_ids, has_more = [str(request.student_id)], False
    numbers = [number] if request.class_id else scope.key.classes or ()
    view, now = scope.view(student_ids), clock.now()
    names = scope.names([view.stored_ids[one] for one in student_ids], numbers)
    forecaster, at = Forecaster(view.predictor, view.catalogue, request.item_ids), request.at or now

    def of_student(student_id: str) -> api.StudentForecast:
        state = view.load_student(student_id).state
        score = forecaster.forecast(state, at, request.pass_mark, request.grouped)
        return api.StudentForecast(
            student_id=student_id,
            name=names.get(view.stored_ids[student_id]),
            expected=score.expected,
            low=score.low,
            high=score.high,
            p_pass=score.p_pass,
            practise=forecaster.practice(state, score.chances, min(now, at), at),
        )

    return api.Forecasts(
        model_version=view.predictor.version,
        students=[*map(of_student, student_ids)],
        unknown_items=[i for i in dict.fromkeys(request.item_ids) if i not in view.catalogue],
        next_cursor=student_ids[-1] if has_more else None,
    )
