import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.recording.bodies import Body
from harness.recording.exchange import Exchange, line_of
from tests.recording.servers import BODY, CHAT, FIRST, REST, encoded

KEY = "sk-synthetic-0123456789/abcdefWXYZ"


def recorded(request=BODY, response=b"", status=200, key=KEY, warn=print):
    exchange = Exchange(CHAT, Body(), [("Authorization", f"Bearer {key}")], "", status=status)
    exchange.request.add(encoded(request))
    exchange.response.add(encoded(response))
    return json.loads(line_of(exchange, warn))


def event(value):
    return f"data: {json.dumps(value)}\r\n\r\n".encode()


def test_credential_fields_go_from_requests_and_from_their_echoes():
    tool = {"type": "mcp", "server_label": "docs"}
    url = "https://u:SECRET@mcp.invalid/s/SECRET0123456789abcdef/mcp?key=SECRET"
    private = tool | {"server_url": url, "authorization": "SECRET", "headers": {"X-Own": "SECRET"}}
    public = tool | {"server_url": "https://mcp.invalid/s/[redacted]/mcp"}
    request = {"tools": [private], "input": [{"tools": [private]}], "extra_body": {"apiKey": "SECRET"}}
    line = recorded(request, event({"response": {"tools": [private]}}) + FIRST)
    assert line["request"] == {"tools": [public], "input": [{"tools": [public]}], "extra_body": {}}
    assert line["response"].encode() == event({"response": {"tools": [public]}}) + FIRST
    assert recorded(request, {"tools": [private]})["response"] == {"tools": [public]}


def test_schemas_calls_and_placeholder_keys_stay():
    schema = {"properties": {"headers": {"type": "object"}, "api_key": {"type": "string"}}}
    call = {"type": "tool_use", "name": "get", "input": {"headers": {"a": "b"}, "password": "ollama"}}
    request = {
        "max_tokens": 5,
        "tools": [{"function": {"parameters": schema}}, {"input_schema": schema}],
        "response_format": {"json_schema": {"schema": schema}},
        "messages": [{"role": "user", "content": "ollama ***"}, {"role": "assistant", "content": [call]}],
        "input": [{"type": "function_call_output", "output": "ollama error"}],
    }
    stream = event({"content_block": call}) + b'data:{"delta":{"text":"ollama error ***"}}\n\n' + REST
    line = recorded(request, stream, key="ollama")
    assert (line["request"], line["response"].encode()) == (request, stream)


@pytest.mark.parametrize("echo", [KEY, KEY[:12], f"{KEY[:5]}****WXYZ", "sk-...WXYZ", KEY.replace("/", "%2F")])
def test_a_key_in_an_error_is_masked(echo):
    error = {"error": {"message": f"Bad key: {echo} given"}}
    clean = {"error": {"message": "Bad key: [redacted] given"}}
    assert recorded(response=error, status=401)["response"] == clean
    assert recorded(response=error)["response"] == clean
    assert recorded(response=FIRST + event(error))["response"].encode() == FIRST + event(clean)
    plain = f"event: error\ndata: Bad key {echo}\n\n".encode()
    assert recorded(response=plain)["response"] == "event: error\ndata: Bad key [redacted]\n\n"


def test_a_short_key_is_masked_in_errors_as_a_word():
    line = recorded(response={"detail": "context exceeded for x"}, status=400, key="x")
    assert line["response"] == {"detail": "context exceeded for [redacted]"}


def test_the_agents_own_key_in_a_tool_result_is_replaced_and_reported():
    warnings = []
    line = recorded({"messages": [{"role": "tool", "content": f"KEY={KEY}\n"}]}, warn=warnings.append)
    assert line["request"]["messages"][0]["content"] == "KEY=[redacted]\n"
    assert len(warnings) == 1


NAMES = st.sampled_from(["headers", "token", "error", "url", "name", "type"]) | st.text(max_size=3)
VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=8,
)


@given(VALUES)
def test_any_conversation_and_schema_is_kept_in_order(value):
    request = {"messages": [value], "tools": [{"name": "t", "parameters": value}]}
    assert json.dumps(recorded(request)["request"]) == json.dumps(request)


@given(VALUES, st.binary(max_size=20), st.sampled_from([200, 401]))
def test_no_response_costs_the_request_or_leaks_the_key(value, noise, status):
    for response in ([value, KEY], event({"tools": value, "error": KEY}) + noise, noise):
        line = recorded(response=response, status=status)
        assert line["request"] == BODY and KEY not in json.dumps(line)
