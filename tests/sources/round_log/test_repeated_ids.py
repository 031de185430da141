"""No call or response of a round log is lost behind a gateway that repeats its ids."""

from collections import Counter

from otel_bridge.model import ids
from tests.sources.round_log.making import Logger
from tests.support.spans import assert_sound, by_id, named, one


class GatewayLogger(Logger):
    """Every call is `call_0`. With `one_message_id`, all requests and responses have one id too."""

    def __init__(self, *, one_message_id=False):
        super().__init__()
        self._fixed_ids = {"toolu": "call_0", "msg": "msg_1" if one_message_id else None}

    def new_id(self, prefix):
        return self._fixed_ids[prefix] or super().new_id(prefix)


def test_every_call_and_response_has_a_span_and_the_first_keeps_its_released_id():
    assembled = GatewayLogger(one_message_id=True).round().round().round().assembled()
    assert_sound(assembled.spans)
    assert Counter(span.kind for span in assembled.spans) == {"round": 3, "tool": 3, "model": 6}
    assert assembled.findings == []
    released_id = ids.span_id("round-log", "session-1", "100", "tool", "call_0")
    assert named(assembled.spans, "execute_tool Bash")[0].id == released_id.hex()


def test_log_that_was_written_twice_adds_nothing():
    logger = GatewayLogger(one_message_id=True).round().round()
    once = by_id(logger.assembled().spans)
    logger.records += [record | {"data_count": -1} for record in logger.records]
    assert by_id(logger.assembled().spans).keys() == once.keys()


def test_call_of_a_subagent_with_the_id_of_its_task_call():
    logger = GatewayLogger().prompt()
    task = logger.ask("Task", subagent_type="qa")
    logger.result(logger.ask("Bash"), parent=task).answer().result(task).answer().stop()
    spans = logger.assembled().spans
    assert_sound(spans)
    assert one(spans, "execute_tool Bash").parent == one(spans, "invoke_agent qa").id
    assert one(spans, "execute_tool Bash").end < one(spans, "execute_tool Task").end
    assert {span.outcome for span in spans} == {"ok"}
