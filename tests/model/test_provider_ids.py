"""Ids with a random part are told from those that can repeat."""

import pytest

from otel_bridge.model.provider_ids import can_repeat


@pytest.mark.parametrize(
    "provider_id",
    [
        "toolu_01Hq7RkwZp3mXc9TbV2sLdNe",
        "toolu_bdrk_01Hq7RkwZp3mXc9TbV2sLdNe",
        "msg_vrtx_01HqRkwZpmXcTbVsLdNeAbCd",
        "msg_5c1e77a0_001",
        "call_QwErTyUiOpAsDfGhJkLzXcVb",
        "call_xkqmwzpa",
        "chatcmpl-tool-9f3a61c2d07e4b58",
        "read_file__call_5c1e77a0_3_0",
        "7d0c1b9e-42aa-4f1d-9c55-0e6b3a8f2d11",
        "a7Kq2ZpX9",
    ],
)
def test_random_ids_are_unique(provider_id):
    assert not can_repeat(provider_id)


@pytest.mark.parametrize(
    "provider_id",
    [
        "",
        "1",
        "relay",
        "call_0",
        "call_00000001",
        "toolu_1",
        "msg_mock_001",
        "chatcmpl-417",
        "Bash:0",
        "Bash_0",
        "mcp_9f3a61c2_search:3",
        "resp_00000001",
        "functions.AskUserQuestion:12",
        "ListMcpResourcesTool_0",
        "mcp__context7__query_0",
        "mcp__7d0c1b9e-42aa-4f1d-9c55-0e6b3a8f2d11__search:0",
    ],
)
def test_counters_and_constants_can_repeat(provider_id):
    assert can_repeat(provider_id)
