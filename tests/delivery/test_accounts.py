"""`import` and `flush` keep projects and accounts apart, and a new key neither strands spans nor repeats them."""

import sqlite3
from contextlib import closing

import pytest

from otel_bridge.delivery.background import BackgroundSender
from otel_bridge.reading import import_target
from otel_bridge.settings.folders import state_folder
from tests.support.projects import level_of, sessions_by_key, write_config
from tests.support.running import cli, convert
from tests.support.sink import Reply, Sink
from tests.support.transcripts import Writer


@pytest.fixture
def session_in(home):
    """Return a function that adds a session of one round, in a folder of the home, to the history."""

    def write(name):
        return Writer(home / ".claude" / "projects" / name, cwd=home / name).round("Fix ACME-1.")

    return write


def keyed(key):
    return {"headers": {"x-key": key}}


def accept_only(sink, *keys):
    sink.answer = lambda request: None if request.headers.get("x-key") in keys else Reply(401)


def test_one_import_feeds_each_project_at_its_own_level(home, sink, session_in):
    with Sink() as other:
        table = {"endpoint": other.url, "content": "full", "mask": ["ACME-1"], "service_name": "shop"}
        write_config({home / "shop": table}, endpoint=sink.url)
        shop = session_in("shop/api")
        blog = session_in("blog")
        assert cli("import", "--header", "x-key=meant-for-the-top").status == 0
        assert "Nothing is new" in cli("import", "--header", "x-key=meant-for-the-top").err
    assert (sessions_by_key(sink), level_of(sink.spans)) == ({"meant-for-the-top": {blog.session}}, "none")
    assert (sessions_by_key(other), level_of(other.spans)) == ({None: {shop.session}}, "full")
    assert len(sink.spans) == len(other.spans) == 4
    assert "ACME" not in repr([span.attributes for span in other.spans])

    written = convert()
    for service, level in (("shop", "full"), ("claude-code", "none")):
        assert level_of([span for span in written if span.resource["service.name"] == service]) == level
    assert level_of(convert("--content", "none")) == "none"


def test_a_project_that_gets_its_own_account_gets_its_own_history(home, sink, session_in):
    shop = session_in("shop")
    blog = session_in("blog")
    write_config(endpoint=sink.url, **keyed("a"))
    cli("import")
    write_config({home / "shop": keyed("b")}, endpoint=sink.url, **keyed("a"))
    assert cli("import").status == 0
    assert sessions_by_key(sink) == {"a": {shop.session, blog.session}, "b": {shop.session}}
    assert len(sink.spans) == 12


@pytest.mark.parametrize("command", ["flush", "import"])
def test_rotated_keys_deliver_what_waits_and_nothing_twice(home, sink, session_in, command):
    def configure(top_key, shop_key):
        write_config({home / "shop": keyed(shop_key)}, endpoint=sink.url, **keyed(top_key))

    configure("a1", "b1")
    sessions = [session_in("blog"), session_in("shop")]
    assert cli("import").status == 0
    accept_only(sink, "a2", "b2")
    for session in sessions:
        session.round()
    assert cli("import").status == 1
    configure("a2", "b2")
    assert cli(command).status == 0
    assert len(sink.spans) == 16
    assert cli("import").status == 0
    assert len(sink.spans) == 16
    blog, shop = ({session.session} for session in sessions)
    assert sessions_by_key(sink) == {"a1": blog, "a2": blog, "b1": shop, "b2": shop}


def test_a_key_that_is_copied_moved_and_rotated_in_steps_stays_one_account(home, sink, session_in):
    session_in("shop")
    for top, table in [("1", None), ("1", "1"), ("2", "1"), ("2", "2"), (None, "2"), (None, "3")]:
        write_config({home / "shop": keyed(table) if table else {}}, endpoint=sink.url, **(keyed(top) if top else {}))
        assert cli("import").status == 0
    assert len(sink.spans) == 4


def test_a_new_key_in_a_flag_is_the_same_account_unless_it_is_named(sink, session_in):
    session = session_in("shop")
    write_config(endpoint=sink.url)
    cli("import", "--header", "x-key=a1")
    assert "add --account NAME" in cli("import", "--header", "x-key=a2").err
    cli("import", "--header", "x-key=b1", "--account", "client")
    cli("import", "--header", "x-key=b2", "--account", "client")
    assert sessions_by_key(sink) == {"a1": {session.session}, "b1": {session.session}}
    assert len(sink.spans) == 8


def test_spans_of_a_denied_key_do_not_go_to_another_account(sink, session_in, monkeypatch):
    first = session_in("shop")
    second = session_in("blog")
    write_config(endpoint=sink.url)
    accept_only(sink, "b")
    assert cli("import", first.path, "--header", "x-key=a").status == 1
    monkeypatch.setenv("OTELBRIDGE_HEADERS", "x-key=b")
    assert cli("import", second.path).status == 0
    result = cli("flush")
    assert (result.status, "Their key is not saved" in result.err) == (1, True)
    assert sessions_by_key(sink) == {"a": {first.session}, "b": {second.session}}

    assert cli("flush", "--from", sink.url).status == 0
    assert cli("import").status == 0
    assert len(sink.spans) == 8


def test_an_import_that_lacked_the_key_is_completed_by_the_next(sink, session_in):
    session_in("shop")
    accept_only(sink, "a")
    assert cli("import", "--endpoint", sink.url).status == 1
    assert cli("import", "--endpoint", sink.url, "--header", "x-key=a").status == 0
    assert len(sink.spans) == 4


def test_an_import_with_another_key_says_what_waits_for_the_saved_one(sink, session_in):
    session_in("shop")
    write_config(endpoint=sink.url, **keyed("old"))
    accept_only(sink, "new")
    cli("import")
    result = cli("import", "--header", "x-key=new")
    assert (result.status, "still wait, under another key" in result.err) == (1, True)
    assert cli("flush", "--header", "x-key=new").status == 0
    assert len(sink.spans) == 4


@pytest.mark.parametrize("saved", ["given", "corrected"])
def test_a_key_from_a_flag_may_be_saved_later(sink, session_in, saved):
    session_in("shop")
    accept_only(sink)
    assert cli("import", "--endpoint", sink.url, "--header", "x-key=given").status == 1
    accept_only(sink, saved)
    write_config(endpoint=sink.url, **keyed(saved))
    assert cli("flush").status == cli("import").status == 0
    assert len(sink.spans) == 4


@pytest.mark.parametrize("place", ["top", "table", "variable"])
def test_what_the_first_release_kept_under_the_url_belongs_to_the_first_key(home, sink, session_in, monkeypatch, place):
    session = session_in("project")
    cli("import", "--endpoint", sink.url)
    session.round()
    accept_only(sink, "a")
    cli("import", "--endpoint", sink.url)
    with closing(sqlite3.connect(state_folder() / "outbox.db")) as outbox:
        outbox.execute("DROP TABLE accounts")  # which leaves the tables and the names of the first release

    if place == "top":
        write_config(endpoint=sink.url, **keyed("a"))
    elif place == "table":
        write_config({home / "project": {"endpoint": sink.url, **keyed("a")}})
    else:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", sink.url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=a")
    session.round()
    assert cli("import").status == 0
    assert sorted(span.id for span in sink.spans) == sorted(span.id for span in convert())


def test_a_backend_that_is_given_up_stops_no_other_and_loses_nothing(home, sink, session_in, monkeypatch):
    with Sink() as other:
        write_config({home / "down": {"endpoint": other.url}}, endpoint=sink.url)
        for name in ("down", "up", "down", "up"):
            session_in(name)
        accept_only(other)
        with monkeypatch.context() as patch:
            patch.setattr("otel_bridge.reading.importer._BYTES_PER_TRANSACTION", 1)
            patch.setattr(import_target, "_READS_ON_FOR", 0)
            patch.setattr(BackgroundSender, "is_stuck", lambda sender, *_: other.url in sender._endpoint.url)
            assert "The import stopped early" in cli("import").err
        assert len(sink.spans) == 8
        other.script()
        assert cli("import").status == 0
    assert len(sink.spans) == len(other.spans) == 8
