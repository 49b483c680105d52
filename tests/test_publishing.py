"""Plants private and hostile text in a session and its names, and reads all that the commands publish."""

import csv
import getpass
import io
import json
import re
import socket
import sys
import tomllib
from base64 import b64decode
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from PIL import Image

from harness import privacy
from harness.cli import main
from harness.context.filler import filler
from harness.errors import UserError
from harness.experiment.inputs import Options
from harness.experiment.run import run_scenario
from harness.privacy import public_model_name, public_text
from harness.sessions.reading import public_file_name, read_sessions
from tests import tiny_models
from tests.runs import info, rows, write_scenario
from tests.servers.doubles import Double, delta, serving
from tests.servers.running import saved_text
from tests.servers.running import write_session as write_plain_session

# Every private thing holds "zq", so that one search finds any part of any of them.
USER, HOST, WORDS = "zqbob", "zqstudio.zqlan.example", "zqpassword"
KEY = "sk-" + "zq" * 12
HOME_PATH = "/Users/zqalice/zqproject"
HOSTILE = "=1+1 <script>alert(1) $x^$ \x1b[31m"
TEXT = f"{WORDS} {KEY} {HOME_PATH} {HOSTILE}"
NAME = f"{HOSTILE} {KEY} {USER} zqstudio"
KEY_TOOL = f"mcp__{USER}__{KEY}"
_PRIVATE = re.compile(r"(?i)zq(bob|studio|lan|password|alice|project|zq)")


@contextmanager
def machine(user, host, home):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(getpass, "getuser", lambda: user)
        patch.setattr(socket, "gethostname", lambda: host)
        patch.setattr(privacy, "Path", SimpleNamespace(home=lambda: Path(home)))
        privacy._masks.cache_clear()
        yield
    privacy._masks.cache_clear()


def write_session(path):
    schema = {"type": "object", "properties": {HOME_PATH: {"type": "string", "description": TEXT}}}
    names = (KEY_TOOL, "bash", f"{NAME} {HOME_PATH}", HOSTILE)
    functions = [{"name": name, "description": TEXT, "parameters": schema} for name in names]
    messages = [{"role": "system", "content": TEXT + filler(300, 0)}, {"role": "user", "content": TEXT}]
    for turn, name in enumerate((KEY_TOOL, "bash", HOSTILE, WORDS)):
        function = {"name": name, "arguments": json.dumps({"command": f"./{TEXT}"})}
        call = {"id": f"{WORDS}{turn}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": TEXT, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": TEXT})
    messages.append({"role": "assistant", "content": TEXT})
    tools = [{"type": "function", "function": function} for function in functions]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"model": TEXT, "messages": messages, "tools": tools}))
    return path


class Talkative(Double):
    """Names its model by a path, quotes the session in its replies, and once in an error."""

    window_tokens = 8192
    deltas = (
        delta(content=TEXT, tool_calls=[{"index": 0, "function": {"name": KEY_TOOL, "arguments": "{}"}}]),
        delta("tool_calls"),
    )

    def __call__(self, handler):
        handler.path = handler.path.partition("?")[0]
        return super().__call__(handler)

    def pages(self):
        entry = {"id": f"{HOME_PATH}/{NAME}.gguf", "owned_by": HOST, "max_model_len": self.window_tokens}
        return {"/v1/models": {"data": [entry]}}

    def chat(self, handler, body):
        if len(body["messages"]) == 6 and body["max_tokens"] == 1:
            return handler.reply({"error": {"message": TEXT}}, 500)
        return super().chat(handler, body)


def command(*words):
    out, errors = io.StringIO(), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(errors):
        patch.setattr(sys, "argv", ["preamble-bench", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
    assert not ended.value.code, errors.getvalue()
    return SimpleNamespace(out=out.getvalue(), errors=errors.getvalue())


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """The folders that the commands wrote, and what each command printed."""
    pytest.importorskip("llama_cpp")
    home = tmp_path_factory.mktemp("disk") / "Users" / USER
    sessions = home / "--Users-zqalice-zqproject--"
    write_session(sessions / f"{NAME} -Users-zqalice-zqproject.json")
    damaged = {"messages": [{"role": "user", "content": "Hi"}, {"role": WORDS, "content": TEXT}]}
    (sessions / f"{KEY}.json").write_text(json.dumps(damaged))
    says = ("<tool_call>", f'\n{{"name": "{KEY_TOOL}", "arguments": {{}}}}\n', "</tool_call>", TEXT)
    model = Path(tiny_models.build("dense", "llama", home, says=says)).rename(home / f"{NAME}.gguf")
    template = home / f"{NAME}.jinja"
    template.write_text("{% for message in messages %}{{ message.content }}{% endfor %}")
    scenario = home / f"{NAME}.toml"
    table = {
        "title": f"{NAME} {HOME_PATH} on {HOST}",
        "sessions": [str(sessions)],
        "models": [str(model)],
        "measure": ["cost", "tool_choice"],
        "max_reply_tokens": 8,
        "template_variables": {"cwd": HOME_PATH},
        "variants": {f"{NAME} {HOME_PATH}": {"without_tools": [f"{NAME} {HOME_PATH}"]}},
    }
    scenario.write_text(tomli_w.dumps(table))
    folders = {name: home / f"zqproject-{name}" for name in ("local", "served", "one", "two", "audit")}
    with machine(USER, HOST, home), serving(Talkative()) as server:
        url = server.url.replace("//", f"//{USER}:{WORDS}@") + f"?key={KEY}"
        arguments = {
            "local": ["run", scenario, "--chat-template", template],
            "served": ["run", scenario, "--model", url, "--tokenizer", model],
            "one": ["report", folders["local"]],
            "two": ["report", folders["local"], folders["served"]],
            "audit": ["audit", sessions, "--model", model, "--chat-template", template],
        }
        printed = {name: command(*words, "--out", folders[name]) for name, words in arguments.items()}
    return SimpleNamespace(folders=folders, printed=printed, disk=home.parents[1])


def files(published, pattern):
    found = {name: sorted(folder.rglob(pattern)) for name, folder in published.folders.items()}
    assert all(found.values()), found
    return [path for paths in found.values() for path in paths]


def readable(content):
    """All the text in a file, with that of any file embedded in it."""
    if content.startswith(b"\x89PNG"):
        return repr(Image.open(io.BytesIO(content)).text)
    parts = re.split(rb"base64,\s*([\w+/=\s]+)", content)
    return " ".join(readable(b64decode(p)) if n % 2 else p.decode() for n, p in enumerate(parts))


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_the_planted_text_reached_the_runs(published):
    for name in ("local", "served"):
        folder = published.folders[name]
        assert any(row["prefill_seconds"] for row in rows(folder))
        assert "mcp__USER__KEY-2464" in {row["chosen"] for row in rows(folder, "choices")}
        assert ["mcp__USER__KEY-2464"] in [row["expected"] for row in rows(folder, "choices")]
        assert info(folder)["scenario"]["title"] == f"{HOSTILE} KEY USER HOST HOME on HOST"
        assert any("damaged" in warning for warning in info(folder)["warnings"])
    assert "server_error" in {row["outcome"] for row in rows(published.folders["served"])}


def test_nothing_private_is_published(published):
    texts = {p: p.name + readable(p.read_bytes()) for p in files(published, "*") if p.is_file()}
    assert all("<svg" in texts[page] for page in files(published, "index.html"))
    # The audit's terminal report is for its user, as are the paths and errors on standard error.
    texts |= {name: each.out for name, each in published.printed.items() if name != "audit"}
    leaks = {
        str(place): text[max(0, found.start() - 40) : found.end() + 40]
        for place, text in texts.items()
        if (found := _PRIVATE.search(text) or re.search(re.escape(str(published.disk)), text))
    }
    assert not leaks


def test_names_stay_text_in_html_and_markdown(published):
    markdown = MarkdownIt("commonmark", {"html": True}).enable("table")
    pages = [path.read_text() for path in files(published, "index.html")]
    for source in pages + [markdown.render(path.read_text()) for path in files(published, "summary.md")]:
        page = Page(source)
        assert "script" not in page.tags and "=1+1 <script>alert(1) $x^$" in page.text
    for path in files(published, "*.md"):
        # GitHub would set it as mathematics anywhere but in a block of code or of HTML.
        assert "$x^$" not in re.sub(r"(?ms)^```.*?^```", "", path.read_text())


def test_names_stay_text_in_plots(published):
    texts = ""
    for path in files(published, "*.svg"):
        root = ElementTree.parse(path).getroot()
        assert not [each for each in root.iter() if each.tag.endswith("script")]
        texts += "".join(root.itertext())
    assert "$x^$" in texts and "<script>" in texts


def test_no_csv_cell_is_a_formula(published):
    tables = [csv.reader(io.StringIO(path.read_text("utf-8-sig"))) for path in files(published, "*.csv")]
    cells = {cell for table in tables for row in table for cell in row}
    assert any("=1+1" in cell for cell in cells)
    for cell in cells:
        if cell.lstrip().startswith(("=", "+", "-", "@")) and cell != "-":
            float(cell)


def test_no_name_drives_the_terminal(published):
    for each in published.printed.values():
        assert "<script>" in each.out and "\x1b" not in each.out + each.errors


def test_the_scenario_beside_a_report_keeps_its_title(published):
    title = tomllib.loads((published.folders["one"] / "scenario.toml").read_text())["title"]
    assert title.startswith(HOSTILE)


def test_a_template_that_quotes_the_session(tiny_name, tmp_path):
    template = tmp_path / "quoting.jinja"
    template.write_text(
        "{% for m in messages if 'zqpass' in m.content | string %}"
        "{{ raise_exception(m.content) }}{% endfor %}" + tiny_models.TOOL_CHATML
    )
    session = write_session(tmp_path / "session.json")
    scenario = write_scenario(tmp_path, tiny_name("dense", "llama"), sessions=[session], measure=["tokens"])
    out = run_scenario(scenario, Options(out=tmp_path / "run", chat_template=template))
    assert "template refuses" in rows(out, "cells")[0]["reason"] and not _PRIVATE.search(saved_text(out))
    assert WORDS in command("run", scenario, "--chat-template", template, "--dry-run").out


def test_varied_tool_names_are_masked_and_kept_apart(tiny_name, tmp_path):
    model, session = tiny_name("dense", "llama"), write_session(tmp_path / "session.json")
    scenario = write_scenario(
        tmp_path, model, {"without_tools": ["off", KEY_TOOL]}, [session], measure=["tokens"]
    )
    with machine(USER, HOST, "/Users/zqbob"):
        out = run_scenario(scenario, Options(out=tmp_path / "run"))
    whole, less = (rows(out, "cells", without_tools=label)[0] for label in ("none", "mcp__USER__KEY"))
    assert whole["tools_offered"] == less["tools_offered"] + 1 and not _PRIVATE.search(saved_text(out))
    scenario.write_text(scenario.read_text() + f"\n[variants]\n{KEY}a = {{}}\n{KEY}b = {{}}")
    with pytest.raises(UserError, match="both be published as 'KEY'"):
        run_scenario(scenario, Options(out=tmp_path / "other"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("in /Users/ann/shop today", "in HOME today"),
        ("/home/ann", "HOME"),
        (r"C:\Users\ann\shop", "HOME"),
        ("~/shop", "HOME"),
        ("/srv/people/bob/shop", "HOME"),
        ("--Users-ann-shop--", "HOME"),
        ("copy_-home-ann-shop", "copy_HOME"),
        ("-Users-ann-model:Q4_0", "HOME:Q4_0"),
        ("Bob_run on den.lan and DEN", "USER_run on HOST and HOST"),
        ("https://ann:secret@example.com/v1", "https://KEY@example.com/v1"),
        *((f"a_{key}.json", "a_KEY.json") for key in (KEY, "hf_" + "aB" * 17, "AKIA" + "Z" * 16, "aB3" * 11)),
    ],
)
def test_masks(text, expected):
    with machine("bob", "den.lan", "/srv/people/bob"):
        assert public_text(text) == expected


def test_a_host_that_is_named_by_its_address_masks_no_number():
    with machine("bob", "192.168.1.5", "/home/bob"):
        assert public_text("8,192 tokens at 192.168.1.5") == "8,192 tokens at HOST"


@pytest.mark.parametrize("name", ["root", "dev", "a", "mini", "llama", "bob"])
def test_ordinary_names_are_left_alone(name):
    ordinary = (
        "a root cause in dev: smart-home-app Users-table-fix docs/home/page bobcat task-runner-configuration "
        "Phi-4-mini-instruct-Q4_K_M.gguf Llama-2-7b-chat-hf-GGUF sha256-" + "0a" * 32
    )
    with machine(name, name, "/root"):
        assert public_text(ordinary) == ordinary
        assert public_model_name("bob/bob-7B:Q4_0") == "bob/bob-7B:Q4_0"


@given(st.lists(st.sampled_from(["-", " ", ".", "_", "home", "Users", "bob", "x" * 38, KEY]), max_size=8))
def test_a_file_under_its_public_name_keeps_that_name(parts):
    with machine("bob", "den", "/Users/bob"):
        name = public_file_name(Path("".join(parts) + ".jsonl"))
        assert public_file_name(Path(name)) == name


def test_sessions_that_mask_alike_stay_apart(tmp_path):
    paths = [write_plain_session(tmp_path, 10 * n).rename(tmp_path / f"{KEY}{n}.json") for n in (1, 2)]
    assert [session.name for session in read_sessions(paths)] == ["KEY", "KEY-2"]
