"""The nightly refresh, as each deployment runs it."""

import subprocess

import pytest
import yaml

from tests.support.programs import ROOT

REFRESH = "train --from promoted --promote"


@pytest.mark.parametrize(("outcome", "code"), [(0, 0), (3, 0), (1, 1), (137, 1)])
def test_the_cronjob_prunes_and_succeeds_unless_training_failed(outcome, code):
    documents = yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())
    by_kind = {document["kind"]: document for document in documents}
    pod = by_kind["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    claim = by_kind["PersistentVolumeClaim"]["metadata"]["name"]
    assert pod["volumes"] == [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]

    *shell, script = pod["containers"][0]["command"]
    stubs = f"""cp() {{ echo "cp $*"; }}
        tutortrace() {{ echo "$*"; [ $1 != train ] || return {outcome}; }}
    """
    done = subprocess.run([*shell, stubs + script], capture_output=True, text=True)
    copy, *commands = done.stdout.splitlines()
    assert f'"{copy}; exec tutortrace' in (ROOT / "Dockerfile").read_text()
    assert (commands, done.returncode) == ([REFRESH] + ["models prune"] * (code == 0), code)


def test_compose_runs_the_same_refresh():
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
    assert services["train"]["command"] == REFRESH.split()
