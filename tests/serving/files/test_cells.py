from tutortrace.serving.files.values import cells


def test_a_large_machine_gets_no_more_threads_than_the_memory_limit_can_feed(tmp_path, monkeypatch):
    monkeypatch.setattr(cells.os, "cpu_count", lambda: 192)
    assert cells.connect(tmp_path).execute("SELECT current_setting('threads')").fetchall() == [(4,)]
