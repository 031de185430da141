"""These attributes hold users' text. Code that reads exported spans uses them to tell that text from labels."""

from otel_bridge.model import names

# These are the names that a source may put into `Span.content`, and those that the conventions and the SDK add.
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
# The SDK's process detector and the Collector put a program's command line into its resource, with any prompt in it.
RESOURCE_TEXT = TEXT | {"process.command_args", "process.command_line"}
