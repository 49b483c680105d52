from dataclasses import replace

import pytest
from hypothesis import given, settings

from harness.errors import UserError
from harness.prompts.probing import TOOL_FORMAT, choose_template
from harness.prompts.spans import preamble_spans, prompt_spans, tokens_by_category
from harness.prompts.template import compile_template
from harness.sessions.export import chat_body
from harness.sessions.model import Message
from harness.shipped import DATA
from tests.conversations import (
    EVERY_TEMPLATE,
    PREAMBLE,
    conversations,
    renderer_for,
    session_of,
    shipped,
    template_id,
)

every_template = pytest.mark.parametrize("path", EVERY_TEMPLATE, ids=template_id)


def prompts_of(renderer, session):
    return renderer.checked(lambda: [renderer.prompt(r.preamble, r.messages) for r in session.requests])


@every_template
def test_every_prompt_equals_tokenising_its_whole_rendering(smol, path):
    renderer = renderer_for(smol, path)

    @settings(max_examples=30)
    @given(conversations())
    def check(messages):
        # Unchecked, so that falling back to full renderings cannot hide a wrong shortcut.
        for request in session_of(messages).requests:
            prompt = renderer.prompt(request.preamble, request.messages)
            whole = renderer.template.render(request.preamble, request.messages)
            assert prompt.text == whole
            assert prompt.tokens.ids().tolist() == smol.tokenizer.encode(whole).tolist()

    check()


@every_template
def test_every_shipped_session_renders_with_its_tools_and_results(smol, path):
    renderer = renderer_for(smol, path)
    for file in (DATA / "sessions").glob("*.jsonl"):
        requests = shipped(file.stem).requests
        for request in requests:
            text = renderer.template.render(request.preamble, request.messages)
        assert all(tool.name in text for tool in request.preamble.tools)
        words = [
            max(m.text.split(), key=lambda w: w.isalpha() * len(w))
            for m in request.messages
            if m.role == "tool" and m.text.strip()
        ]
        assert all(word in text for word in words if word.isalpha())
        assert all(len(renderer.reply(request.reply)) > 1 for request in requests[:5])


def test_a_long_session_is_rendered_by_edits(smol):
    assert [p.edits for p in prompts_of(renderer_for(smol), shipped("add-feature"))] == list(range(25))


def test_a_template_that_rewrites_distant_history_is_rendered_in_full(smol, tmp_path):
    path = tmp_path / "forgetful.jinja"
    path.write_text(
        "{{ tools | tojson }}{% for m in messages %}<|im_start|>"
        "{% if m.role == 'tool' and loop.revindex > 12 %}gone{% else %}{{ m.content }}{% endif %}"
        "{{ m.tool_calls | default([]) | tojson }}{% endfor %}"
    )
    renderer = renderer_for(smol, path)
    for prompt in prompts_of(renderer, shipped("add-feature")):
        assert prompt.text == renderer.template.render(prompt.preamble, prompt.messages)
    assert "gone" in prompt.text


def test_the_next_prompt_begins_with_this_one_and_its_reply(smol):
    renderer, session = renderer_for(smol), shipped("fix-bug")
    prompts = prompts_of(renderer, session)
    for request, prompt, following in zip(session.requests, prompts, prompts[1:], strict=False):
        cached = prompt.tokens + renderer.reply(request.reply)
        assert following.tokens.shared_with(cached) == len(cached)
        assert cached.ids()[-1] in smol.stop_ids


def test_user_starts_pass_over_tool_results(smol):
    prompt = prompts_of(renderer_for(smol), shipped("fix-bug"))[-1]
    users = [message.text for message in prompt.messages if message.role == "user"]
    assert len(prompt.user_starts) == len(users) > 1
    for start, text in zip(prompt.user_starts, users, strict=True):
        assert smol.tokenizer.decode(prompt.tokens[start + prompt.user_header_tokens :].ids()).startswith(
            text
        )


def test_a_template_that_drops_tools_is_replaced_and_says_so(smol):
    chosen = choose_template(smol)
    assert (chosen.source, chosen.note) == ("builtin", "the model's chat template drops tools, calls")


def test_only_the_samples_that_drop_something_are_replaced(smol, samples):
    chosen = {path.stem: choose_template(smol, path) for path in (samples / "templates").glob("*.jinja")}
    replaced = {name for name, template in chosen.items() if template.source == "builtin"}
    assert replaced == {"HuggingFaceTB-SmolLM3-3B", "deepseek-ai-DeepSeek-V3.1"}
    text = chosen["deepseek-ai-DeepSeek-V3.1"].template.render(PREAMBLE, (Message("user", "Hello"),))
    assert "<\uff5cUser\uff5c>Hello" in text and "Scan a folder." in text and "<|im_start|>user" not in text


def test_a_server_given_the_format_file_and_a_chat_body_renders_the_same(smol):
    request = replace(shipped("fix-bug").requests[1])
    body = chat_body(request)
    for call in body["messages"][2]["tool_calls"]:
        assert isinstance(call["function"]["arguments"], str)
    served = compile_template(TOOL_FORMAT.read_text()).render(**body, add_generation_prompt=True)
    ours = renderer_for(smol).template.render(request.preamble, request.messages)
    # Servers that leave arguments as the agent's compact JSON differ only in its spaces.
    assert served.replace(" ", "") == ours.replace(" ", "")


@pytest.mark.parametrize(
    "source", ["{% if %}", "", "no messages here", "{{ ''.__class__.__mro__[1].__subclasses__() }}"]
)
def test_a_broken_template_file_is_refused(smol, tmp_path, source):
    (tmp_path / "t.jinja").write_text(source)
    with pytest.raises(UserError, match=r"t\.jinja"):
        choose_template(smol, tmp_path / "t.jinja")


@every_template
def test_spans_cover_the_prompt_and_land_on_their_owners(smol, path):
    renderer, request = renderer_for(smol, path), shipped("account-a").requests[0]
    ids, spans = renderer.preamble_ids(request.preamble), preamble_spans(renderer, request.preamble)
    assert [span.start for span in spans] == [0, *(span.end for span in spans[:-1])]
    assert spans[-1].end == len(ids) == renderer.preamble_tokens(request.preamble)
    owned = {span.name: smol.tokenizer.decode(ids[span.start : span.end]) for span in spans}
    for tool in request.preamble.tools:
        assert tool.description[10:30] in owned[tool.name] or '"' in tool.description[10:30]
    for section in request.preamble.sections:
        assert section.text.strip()[5:-5] in owned[section.name]


def test_history_is_attributed_to_its_speakers(smol):
    renderer = renderer_for(smol)
    prompt = prompts_of(renderer, shipped("refactor"))[-1]
    totals = tokens_by_category(prompt_spans(renderer, prompt))
    assert sum(totals.values()) == len(prompt.tokens)
    results = [renderer.text_tokens(m.text) for m in prompt.messages if m.role == "tool"]
    assert sum(results) <= totals["tool_results"] <= sum(results) + 25 * len(results)
