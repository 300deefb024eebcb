"""The routes, a module for each subject. Each only translates HTTP and calls the service."""

from fastapi import APIRouter

from tutortrace.serving.http.monitoring import Monitor
from tutortrace.serving.http.routes import (
    answers,
    health,
    items,
    models,
    predictions,
    turns,
    tutoring,
    xapi,
)
from tutortrace.serving.service import Service


def routers(service: Service, monitor: Monitor) -> list[APIRouter]:
    return [
        items.routes(service),
        turns.routes(service, monitor),
        answers.routes(service),
        predictions.routes(service, monitor),
        tutoring.routes(service),
        models.routes(service),
        xapi.routes(service, monitor),
        health.routes(service, monitor),
    ]
