# Prometheus rules. Name this file under `rule_files`, and scrape /metrics as the job `tutortrace`.
groups:
  - name: tutortrace
    rules:
      - alert: TutorTraceDown
        expr: up{job="tutortrace"} == 0
        for: 5m
        annotations: {summary: "A replica does not answer."}
      - alert: TutorTraceAbsent # with no pod left there is no target, and so no `up`
        expr: absent(up{job="tutortrace"})
        for: 5m
        annotations: {summary: "There is no replica to scrape."}
      - alert: TutorTraceStoreUnreadable # the rules on the store's gauges are then silent
        expr: max(up{job="tutortrace"}) == 1 unless on () tutortrace_quality_alerts
        for: 5m
        annotations: {summary: "No replica can read the database."}
      - alert: TutorTraceErrors
        expr: >
          sum(rate(tutortrace_requests_total{status=~"5.."}[5m]))
          > 0.02 * sum(rate(tutortrace_requests_total[5m]))
        for: 10m
        annotations: {summary: "Over 2% of the requests fail."}
      - alert: TutorTraceQuality
        expr: max(tutortrace_quality_alerts) > 0
        for: 15m
        annotations: {summary: "Answers look wrong. `tutortrace alerts list` says what to look at."}
      - alert: TutorTraceNoAnswers
        expr: time() - max(tutortrace_last_answer_timestamp_seconds > 0) > 4 * 86400
        annotations: {summary: "No answer has arrived for four days."}
      - alert: TutorTraceRefreshMissed
        expr: >
          time() - (
            max(tutortrace_training_timestamp_seconds{outcome=~"promoted|not_promoted|registered"})
            or max(tutortrace_model_trained_timestamp_seconds > 0)
            or min(tutortrace_training_timestamp_seconds)
          ) > 2 * 86400
        annotations: {summary: "No refresh has finished for two days."}
      - alert: TutorTraceRefreshFailed # it goes on while the next run is under way
        expr: >
          max(tutortrace_training_timestamp_seconds{outcome="failed"})
          == max(tutortrace_training_timestamp_seconds{outcome!="started"})
        annotations: {summary: "The last training run failed, or was cut off."}
