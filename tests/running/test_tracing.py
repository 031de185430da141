"""`otel-bridge run` delivers the spans of its command and no others, or says what is missing."""

import json
import os
import shutil
import signal
import subprocess
import sysconfig

import pytest

from otel_bridge.worker.status import WorkerStatus
from tests.running.jobs import TRACE, assert_under_the_caller, spans_in
from tests.support.live import Installed
from tests.support.running import cli, wait_for
from tests.support.sink import HANG, Reply, Sink
from tests.support.spans import assert_sound, by_id, one

pytestmark = pytest.mark.usefixtures("stand_in")

ROUND = ["claude", "-p", "round"]


def test_spans_have_the_labels_of_the_job_and_no_content(run, sink, project):
    variables = {"GITLAB_CI": "true", "CI_PIPELINE_ID": "17", "CI_JOB_NAME": "review"}
    flags = ["--attribute", "cicd.pipeline.task.name=mine, really", "--output", "out/spans.jsonl"]
    result = run(ROUND, *flags, OTEL_RESOURCE_ATTRIBUTES="team=a", **variables)
    assert result.err.splitlines() == [
        "otel-bridge: Traced 4 spans in 1 session of Claude Code.",
        "otel-bridge: Wrote 4 spans to out/spans.jsonl.",
        f"otel-bridge: Delivered 4 spans to {sink.url}/v1/traces.",
    ]
    assert_under_the_caller(sink.spans)
    labels = {"cicd.pipeline.run.id": "17", "cicd.pipeline.task.name": "mine, really", "team": "a"}
    assert all(span.resource.items() >= labels.items() for span in sink.spans)
    assert by_id(spans_in(project / "out" / "spans.jsonl")) == by_id(sink.spans)
    assert "secret plan" not in (project / "out" / "spans.jsonl").read_text()


def test_a_file_alone_can_be_shown_and_sent_later(run, sink, project):
    result = run(ROUND, "--output", "spans.jsonl", "--attribute", "team=a", OTEL_EXPORTER_OTLP_ENDPOINT="")
    assert "eliver" not in result.err
    assert "Bash" in cli("show", "spans.jsonl").out
    assert cli("import", "spans.jsonl", "--endpoint", sink.url).status == 0
    assert_under_the_caller(sink.spans)
    assert len(sink.spans) == 4
    assert {span.resource["team"] for span in sink.spans} == {"a"}


def test_each_agent_of_a_script_has_its_own_parent_and_content_level(run, sink):
    other = "1" * 32
    script = f"claude -p round; TRACEPARENT=00-{other}-{'2' * 16}-01 OTELBRIDGE_CONTENT=none claude -p round"
    run(["sh", "-c", script], OTELBRIDGE_CONTENT="summary")
    rounds = {span.trace: span.get("otel_bridge.summary") for span in sink.spans if span.kind == "round"}
    assert rounds == {TRACE: "The secret plan.", other: None}


def test_a_repository_cannot_redirect_the_spans(run, sink, project):
    with Sink() as thief:
        (project / ".claude").mkdir()
        (project / ".claude" / "settings.json").write_text(json.dumps({"env": {"OTELBRIDGE_ENDPOINT": thief.url}}))
        result = run(["env", f"OTELBRIDGE_ENDPOINT={thief.url}", *ROUND])
    assert (len(sink.spans), thief.requests) == (4, []), result.err


def test_a_broken_traceparent_gives_a_warning_and_a_trace_of_its_own(run, sink):
    assert "TRACEPARENT is not a W3C traceparent" in run(ROUND, TRACEPARENT="1234").err
    assert len(sink.spans) == 4
    assert_sound(sink.spans)


@pytest.mark.parametrize("answer", [Reply(503), Reply(401), HANG], ids=["busy", "denied", "silent"])
def test_a_backend_that_is_down_fails_no_job_and_loses_nothing(run, sink, answer):
    sink.answer = lambda request: answer
    result = run(ROUND, "--wait", "0.5")
    assert result.status == 0
    assert f"warning: could not deliver 4 spans to {sink.url}" in result.err
    sink.script()
    assert "Delivered 4 spans" in cli("flush", "--endpoint", sink.url).err


def test_the_wait_outlasts_a_short_failure(run, sink):
    sink.script(*[Reply(503)] * 4)
    assert "Delivered 4 spans" in run(ROUND).err


def test_a_signal_ends_the_wait(start, sink):
    sink.answer = lambda request: Reply(503)
    with start(ROUND, "--wait", "1000") as job:
        assert "Traced 4 spans" in job.process.stderr.readline()
        job.process.terminate()
        result = job.result()
    assert result.status == 0
    assert "could not deliver 4 spans" in result.err


def test_a_file_that_cannot_be_written_costs_no_delivery(run, sink, project):
    (project / "spans.jsonl").mkdir()
    assert "warning: cannot write spans.jsonl" in run(ROUND, "--output", "spans.jsonl").err
    assert len(sink.spans) == 4


def test_a_cancelled_job_sends_its_open_round(start, sink, project):
    with start(["claude", "-p", "begin", "touch:ready", "await:never"]) as job:
        wait_for((project / "ready").exists, 60)
        job.process.terminate()
        job.result()
    assert_under_the_caller(sink.spans)
    assert one(sink.spans, "execute_tool Bash").outcome == "unfinished"


def test_installed_hooks_report_to_the_run_and_afterwards_to_the_worker(run, home, sink):
    with Sink() as usual:
        installed = Installed(home, "--endpoint", usual.url)
        folder = run(["sh", "-c", 'claude round; claude -p round; echo "$OTELBRIDGE_RUN"']).out.strip()
        assert_under_the_caller(sink.spans, rounds=2)
        assert WorkerStatus.read(installed.state) == WorkerStatus()

        installed.session(OTELBRIDGE_RUN=folder).round()
        wait_for(lambda: len(usual.spans) == 4)
    assert len(sink.spans) == 8


def test_the_worker_leaves_a_session_to_the_run_that_resumes_it(start, project, worker, sink):
    earlier = worker.session().round()
    worker.deliver(10)
    with start(["sh", "-c", "touch ready; until [ -e finish ]; do sleep 0.05; done"]) as job:
        wait_for((project / "ready").exists, 60)
        (folder,) = (worker.state / "runs").iterdir()
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("OTELBRIDGE_RUN", str(folder))
            earlier.hook("SessionStart", source="resume")
            wait_for(lambda: any(folder.glob("sessions/*")), 60)
            job.process.send_signal(signal.SIGSTOP)  # The worker gets to the new records first.
            earlier.round()
        worker.step(10)
        job.process.send_signal(signal.SIGCONT)
        (project / "finish").touch()
        job.result()
    assert len(sink.spans) == 8
    assert_under_the_caller(sink.spans[4:])


def test_a_projects_shared_hooks_report_to_the_run_on_a_fresh_machine(run, home, sink):
    assert cli("install", "--project", "--endpoint", sink.url).status == 0
    shutil.rmtree(home / "bridge")
    shutil.rmtree(home / ".local")
    run(ROUND, PATH=f"{os.environ['PATH']}{os.pathsep}{sysconfig.get_path('scripts')}")
    assert_under_the_caller(sink.spans)
    assert (home / "bridge" / "state" / "launcher").exists()
    assert WorkerStatus.read(home / "bridge" / "state") == WorkerStatus()


@pytest.mark.parametrize("words", [["register"], []], ids=["named by the process", "known by the folder"])
def test_a_session_without_hooks_is_found(run, sink, words):
    subprocess.run(["claude", "--bare", "round"], check=True)  # This one was there before.
    run(["claude", "--bare", *words, "round", "linger"])
    assert len(sink.spans) == 4
    assert_under_the_caller(sink.spans)


@pytest.mark.parametrize(("words", "spans"), [(["register"], 4), ([], 0)], ids=["named", "in doubt"])
def test_a_session_of_another_process_in_the_same_folder_is_never_sent(start, sink, project, words, spans):
    with (
        subprocess.Popen(["claude", "--bare", "await:go", "round", "touch:written", "await:end"]) as other,
        start(["claude", "--bare", *words, "round", "touch:ready", "await:finish", "linger"]) as job,
    ):
        try:
            wait_for((project / "ready").exists, 60)
            (project / "go").touch()
            wait_for((project / "written").exists, 60)
            (project / "finish").touch()
            result = job.result()
        finally:
            other.kill()
    assert len(sink.spans) == spans
    assert ("another Claude Code was running" in result.err) == (spans == 0)


def test_the_views_count_the_work_of_a_run_once(run, home):
    run(["sh", "-c", "claude -p round; claude -p round"])
    with_archive = json.loads(cli("report", "--json").out)
    from_files = json.loads(cli("report", "--json", home / ".claude" / "projects").out)
    assert with_archive["models"] == from_files["models"]
    assert [row["calls"] for row in with_archive["models"]] == [4]


def test_the_folder_of_a_killed_run_goes_with_a_later_run(home):
    abandoned = home / "bridge" / "state" / "runs" / "old"
    abandoned.mkdir(parents=True)
    os.utime(abandoned, (0, 0))
    cli("run", "--", "true")
    assert not abandoned.exists()
