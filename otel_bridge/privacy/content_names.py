"""The attributes that hold users' text, for spans in which it does not travel apart from the others."""

from otel_bridge.model import names

# Every name that a source may put into `Span.content`, and the text that the conventions and the SDK add.
CONTENT = frozenset(
    {
        names.INPUT_MESSAGES,
        names.OUTPUT_MESSAGES,
        names.TOOL_ARGUMENTS,
        names.TOOL_RESULT,
        names.ARGUMENTS,
        names.RESULT,
        names.INPUTS,
        names.EXCEPTION_MESSAGE,
        names.EXCEPTION_STACKTRACE,
        "gen_ai.system_instructions",
        "gen_ai.tool.definitions",
    }
)
TEXT = CONTENT | {names.SUMMARY}
