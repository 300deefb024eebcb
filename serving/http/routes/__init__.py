"""The routes, a module for each subject. Each only translates HTTP and calls the service."""

from fastapi import APIRouter

from tutortrace.serving.http.monitoring import Monitor
from tutortrace.serving.http.routes import (
    answers,
    health,
    imports,
    items,
    models,
    predictions,
    students,
    turns,
    tutoring,
    xapi,
)
from tutortrace.serving.service import Service


def routers(service: Service, monitor: Monitor) -> list[APIRouter]:
    """Only the routes that ask for no key are given a service. The others get their caller's."""
    return [
        items.routes(),
        turns.routes(monitor),
        answers.routes(),
        students.routes(),
        imports.routes(),
        predictions.routes(monitor),
        tutoring.routes(),
        models.routes(),
        xapi.routes(monitor),
        health.routes(service, monitor),
    ]
