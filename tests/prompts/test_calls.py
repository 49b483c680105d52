import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.prompts.calls import SYNTAXES, syntax_of, written_call_name
from harness.sessions.model import Message, ToolCall
from harness.tools.definition import Tool
from tests.conversations import EVERY_TEMPLATE, TEMPLATES, TOOLS, renderer_for, template_id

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


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('I will use {"name": "read", "arguments": {"path": "a"}}', "read"),
        ("```python\nscan(path='a')\n```", "scan"),
        ('<scan>[{"path": "a"}]</scan>', "scan"),
        ("<function=read>\n<parameter=path>a</parameter>", "read"),
        ('Call f.read(10), or set {"name": "read", "version": 2}.', None),
        ('{"name": "other", "arguments": {}}', None),
        ('<think>{"name": "read", "arguments": {}}</think>No.', None),
    ],
)
def test_calls_written_as_plain_text_are_told_from_prose(text, name):
    assert written_call_name(text, OFFERED) == name


@pytest.mark.parametrize("path", TEMPLATES, ids=template_id)
def test_the_first_of_parallel_calls_is_read(smol, path):
    renderer = renderer_for(smol, path)
    calls = (ToolCall("call_1", "scan", {"path": "a"}), ToolCall("call_2", "read", {"path": "b"}))
    written = smol.tokenizer.decode(renderer.reply(Message("assistant", "", calls=calls)).ids())
    call = syntax_of(renderer.template).first_call(written, OFFERED)
    assert (call.name, call.arguments) == ("scan", {"path": "a"})


@pytest.mark.parametrize(
    ("ours", "theirs", "body"),
    [
        ("json", "json_tools", '{"name": "scan", "arguments": {"path": "7", "limit": 7}}'),
        (
            "qwen3_coder",
            "qwen3_coder",
            "<function=scan>\n<parameter=path>\n7\n</parameter>\n<parameter=limit>\n7\n</parameter>\n</function>",
        ),
        (
            "glm",
            "glm47",
            "scan<arg_key>path</arg_key><arg_value>7</arg_value><arg_key>limit</arg_key><arg_value>7</arg_value>",
        ),
        ("gemma4", "gemma4", 'call:scan{path:<|"|>7<|"|>,limit:7}'),
        ("devstral", "mistral", 'scan[ARGS]{"path": "7", "limit": 7}'),
    ],
)
def test_we_read_calls_as_mlx_lm_does(ours, theirs, body):
    parser = pytest.importorskip(f"mlx_lm.tool_parsers.{theirs}")
    wanted = parser.parse_tool_call(body, [tool.as_openai() for tool in TOOLS])
    wanted = wanted[0] if isinstance(wanted, list) else wanted
    syntax = next(syntax for syntax in SYNTAXES if syntax.name == ours)
    call = syntax.first_call(parser.tool_call_start + body + parser.tool_call_end, OFFERED)
    assert (
        (call.name, call.arguments)
        == (wanted["name"], wanted["arguments"])
        == ("scan", {"path": "7", "limit": 7})
    )


@pytest.mark.parametrize("reasoning", ["[THINK]%s[/THINK]", "<|channel|>analysis<|message|>%s<|end|>"])
def test_reasoning_is_not_prose(reasoning):
    assert JSON.split(reasoning % "Let me see." + "Now.<tool_call>[") == ("Now.", "<tool_call>[")


@pytest.mark.parametrize("properties", [["path"], {"path": {"type": None}}, {"path": {"anyOf": None}}])
def test_a_schema_with_odd_properties_does_not_stop_a_call_being_read(properties):
    tools = {"odd": Tool("odd", "", {"properties": properties})}
    written = "<tool_call><function=odd><parameter=path>a</parameter></function></tool_call>"
    assert SYNTAXES[1].first_call(written, tools).arguments == {"path": "a"}
