import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.prompts.calls import SYNTAXES, syntax_of
from harness.sessions.model import Message, ToolCall
from tests.conversations import EVERY_TEMPLATE, TOOLS, renderer_for, template_id

OFFERED = {tool.name: tool for tool in TOOLS}
JSON = SYNTAXES[0]
_FRAGMENTS = ["a", "7", " b c", "x\ny", '"', "\\", "é", "{k:1}", "<b>", ",", "true", "</think>"]
values = st.lists(st.sampled_from(_FRAGMENTS), max_size=4).map("".join)
arguments = st.fixed_dictionaries(
    {"path": values}, optional={"limit": st.integers(), "extra": st.lists(st.booleans() | values, max_size=2)}
)


@pytest.mark.parametrize("path", EVERY_TEMPLATE, ids=template_id)
def test_a_call_that_a_template_writes_reads_back(smol, path):
    renderer = renderer_for(smol, path)
    syntax = syntax_of(renderer.template)

    @given(arguments)
    def check(given_arguments):
        reply = Message("assistant", "", calls=(ToolCall("call_1", "scan", given_arguments),))
        call = syntax.first_call(smol.tokenizer.decode(renderer.reply(reply).ids()), OFFERED)
        assert (call.name, call.arguments) == ("scan", given_arguments)

    check()


@pytest.mark.parametrize(
    "text",
    [
        "All done.",
        "<tool_call>[]</tool_call>",
        '<think>Perhaps <tool_call>{"name": "read", "arguments": {}}</tool_call>',
        '<think><tool_call>{"name": "read", "arguments": {}}</tool_call></think>No need.',
    ],
)
def test_plain_text_and_drafts_are_not_calls(text):
    assert JSON.first_call(text, OFFERED) is None


@pytest.mark.parametrize("body", ['{"name": "read", "argu', '{"name": 3}', "read(path)", "[" * 100_000])
def test_a_broken_call_raises(body):
    with pytest.raises(ValueError):
        JSON.first_call(f"<tool_call>{body}", OFFERED)
