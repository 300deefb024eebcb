# Prometheus rules. Name this file under `rule_files`, and scrape /metrics as the job `tutortrace`.
groups:
  - name: tutortrace
    rules:
      - alert: TutorTraceDown
        expr: up{job="tutortrace"} == 0
        for: 5m
        annotations: {summary: "A replica does not answer."}
      - alert: TutorTraceErrors
        expr: >
          sum(rate(tutortrace_requests_total{status=~"5.."}[5m]))
          > 0.02 * sum(rate(tutortrace_requests_total[5m]))
        for: 10m
        annotations: {summary: "Over 2% of the requests fail."}
      - alert: TutorTraceQuality
        expr: max(tutortrace_quality_alerts) > 0
        for: 15m
        annotations: {summary: "The latest answers look wrong. The console's overview says how."}
      - alert: TutorTraceNoAnswers
        expr: time() - max(tutortrace_last_answer_timestamp_seconds > 0) > 4 * 86400
        annotations: {summary: "No answer has arrived for four days."}
      - alert: TutorTraceRefreshMissed
        expr: >
          time() - (
            max(tutortrace_training_timestamp_seconds{outcome=~"promoted|not_promoted"})
            or max(tutortrace_model_trained_timestamp_seconds > 0)
          ) > 2 * 86400
        annotations: {summary: "No refresh has finished for two days."}
      - alert: TutorTraceRefreshFailed
        expr: >
          max(tutortrace_training_timestamp_seconds{outcome="failed"})
          == max(tutortrace_training_timestamp_seconds)
        annotations: {summary: "The last training run failed."}
