import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import UserError
from harness.recording.upstream import Upstream, endpoint_of

ORIGIN = "http://127.0.0.1:8080"


def path_for(base, path):
    return Upstream.parse(ORIGIN + base).url_for(path, "").raw_path


@pytest.mark.parametrize("base", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_the_version_appears_once_however_both_urls_are_written(base):
    for prefix in ("", "/v1", "/v1/v1", "/v1//v1"):
        for name in ("chat/completions", "responses", "messages", "messages/count_tokens", "models"):
            assert path_for(base, f"{prefix}/{name}") == f"/v1/{name}"
    assert [path_for(base, path) for path in ("/health", "/v1beta/x", "/")] == ["/health", "/v1beta/x", "/"]


@pytest.mark.parametrize(
    ("base", "path", "expected"),
    [
        ("/api/v1", "/v1/chat/completions", "/api/v1/chat/completions"),
        ("/api/v1", "/chat/completions", "/api/v1/chat/completions"),
        ("/api/v1", "/api/v1/chat/completions", "/api/v1/chat/completions"),
        ("/paas/v4", "/v1/chat/completions", "/paas/v4/chat/completions"),
        ("/anthropic", "/v1/messages", "/anthropic/v1/messages"),
        ("/backend/codex", "/responses", "/backend/codex/responses"),
        ("/chat/completions", "/v1/chat/completions", "/chat/completions"),
        ("/chat/completions", "/models", "/models"),
        ("/gateway/messages", "/v1/messages", "/gateway/messages"),
    ],
)
def test_an_upstream_under_a_path(base, path, expected):
    assert path_for(base, path) == expected


@given(st.text("/@:.\\%#v1a[]"), st.text("/@:&=a"))
def test_no_request_changes_the_host(path, query):
    url = Upstream.parse("http://me:word@[::1]:8080/v1").url_for(f"/{path}", query)
    assert (url.host, url.port, url.user) == ("::1", 8080, None)


def test_only_the_three_apis_are_recorded():
    assert endpoint_of("POST", "/openai/deployments/d/chat/completions/") == "/v1/chat/completions"
    assert endpoint_of("POST", "/messages") == "/v1/messages"
    for path in ("/v1/threads/t/messages", "/v1/responses/compact", "/v1/completions"):
        assert endpoint_of("POST", path) is None


@pytest.mark.parametrize(
    "text", ["", "localhost:8080", "ftp://u:SECRET@h", "http://", "http://h:x", "http://["]
)
def test_a_bad_url_is_refused_without_being_quoted(text):
    with pytest.raises(UserError, match="not an http or https URL") as refused:
        Upstream.parse(text)
    assert "SECRET" not in str(refused.value)


def test_only_a_remote_upstream_takes_the_environments_proxy(monkeypatch):
    monkeypatch.setenv("https_proxy", ORIGIN)
    monkeypatch.setenv("no_proxy", "near.invalid")
    assert Upstream.parse("https://far.invalid").proxy() == ORIGIN
    for host in ("near.invalid", "LOCALHOST", "127.0.0.2", "[::1]", "0.0.0.0"):
        assert Upstream.parse(f"https://{host}").proxy() is None
