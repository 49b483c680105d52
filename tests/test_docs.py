"""Every command, scenario and Python block in the docs, in each page's order, and every relative link.

Commands go through the real parser and run for real, on tiny models, with stand-ins for the reader's own
files. A run that needs weights is only planned. No address is called: `record` is only parsed, and a run on a
server has its scenario read.
"""

import ast
import json
import re
import shutil
import tomllib
from contextlib import redirect_stdout
from dataclasses import replace
from io import StringIO
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import typer
import yaml

from harness.audit.limits import read_limits
from harness.cli import app
from harness.experiment import dry_run
from harness.experiment.inputs import Options
from harness.experiment.scenario import find_scenario, read_scenario
from harness.models.names import is_server
from harness.results.folder import RunFolder
from harness.results.frames import read_info
from harness.results.misses import save_miss
from harness.results.rows import ChoiceRow
from harness.sessions.shipped import PREFIX
from harness.shipped import DATA
from tests import tiny_models
from tests.documents import INLINE, PAGES, ROOT, anchors_in, code_in, commands_in, links_in
from tests.runs import FIX_BUG

RUN = ROOT / "tests" / "fixtures" / "format-1" / "run"
PROGRAM = typer.main.get_command(app)
PLACEHOLDERS = {"SCENARIO": "quickstart", "SUITE": "quickstart", "SIZE": "2GiB", "N": "8192", "NUMBER": "1"}
VERDICTS = {"check": (1, 2), "doctor": (1,)}
"""Exit codes that are answers: a size over its limit, or a machine that other tests keep busy."""
CHECKED_IN = ("examples", "scenarios", "results")
# By the parameter that names them. Any other path has to be there, or be written by the command.
STAND_INS = dict.fromkeys(("paths", "path", "sessions", "against"), FIX_BUG)
STAND_INS |= dict.fromkeys(("folders", "run_dir", "profile"), RUN)
STAND_INS |= {"preamble": DATA / "account-a-preamble.json", "tools": DATA / "catalogue.json"}
PROSE_OR_SHELL = ("", "text", "sh", "bash", "console", INLINE)


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The first has the name of the model in RUN, whose profile then suits it."""
    pytest.importorskip("llama_cpp")
    folder, template = tmp_path_factory.mktemp("models"), tiny_models.TOOL_CHATML
    usual = tiny_models.build("dense", "llama", folder, chat_template=template)
    wide = tiny_models.build("dense", "llama", folder / "wide", chat_template=template, window=2**20)
    return usual, wide


@pytest.fixture
def reader(tmp_path, monkeypatch, models):
    """Someone in a checkout, who has a session of their own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dry_run, "engine_seconds", lambda *_: None)  # A trial takes three seconds.
    for name in CHECKED_IN:
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("local", "plots"))
    shutil.copy(FIX_BUG, "my-session.jsonl")
    return Reader(*models)


class Reader:
    def __init__(self, model, wide_model):
        self.model, self.wide_model = model, wide_model
        self.namespace = {"__name__": "__main__"}

    def follow(self, code):
        if code.language == "python":
            exec(code.text, self.namespace)
        elif code.language == "toml":
            self.toml(code.text)
        elif code.language == "json":
            json.loads(code.text)
        elif code.language == "yaml":
            yaml.safe_load(code.text)
        else:
            assert code.language in PROSE_OR_SHELL, f"Nothing tests a block of {code.language}."
            assert code.language == INLINE or not re.search(r"(?m)^(import|from) harness", code.text), (
                "Mark this block as python."
            )
        words = code.text.split()
        if code.language == INLINE and words[:1] and words[0] in PROGRAM.commands and "--" in code.text:
            check_mention(words)
        for (program, *words), target in commands_in(code.text):
            if program == "nox":
                self.nox(words)
            elif program == "pytest":
                check_pytest(words, "tests")
            elif code.language == INLINE and not is_whole(words):
                check_mention(words)
            else:
                printed = self.command(words)
                if target:
                    inside(target).write_text(printed)

    def toml(self, text):
        table = tomllib.loads(text)
        if "model_providers" in table:  # Codex's own settings.
            return
        Path("block.toml").write_text(text)
        if table.keys() & {"total", "categories", "sections", "tools"}:
            assert read_limits(Path("block.toml"))
            return
        scenario = read_scenario(Path("block.toml"))
        conditions = scenario.conditions(scenario.window or 8192)
        steps = {name: replace for _, condition in conditions for name in condition.user_steps}
        sessions = [stand_in(path, FIX_BUG) for path in scenario.sessions] or [FIX_BUG]
        options = Options(self.models(1, scenario.window), sessions, steps=steps)
        (preview,) = dry_run.preview("block.toml", options)
        assert any(cell.requests for cell in preview.cells)

    def nox(self, words):
        own, passed = (
            (words[: words.index("--")], words[words.index("--") + 1 :]) if "--" in words else (words, [])
        )
        if own in (["-l"], ["--list"]):
            return
        assert own[0] == "-s" and own[1:] and set(own[1:]) <= nox_sessions()
        if own[1] == "quickstart":
            self.command(["run", "quickstart", *passed])
        elif own[1] == "suite" and passed:
            self.command(["run", *passed])
        elif passed:
            check_pytest(passed, {"tests": "tests", "bench": "tests/benchmarks"}[own[1]])

    def command(self, words):
        """What it printed."""
        with redirect_stdout(StringIO()) as printed:
            try:
                context = parse(words)
                if self.prepare(words[0], context.params):
                    context.command.invoke(context)
            except typer.Exit as end:
                assert end.exit_code in (0, *VERDICTS.get(words[0], ()))
        return printed.getvalue()

    def prepare(self, name, given):
        """Puts stand-ins among the parsed parameters, and says whether the command can be run."""
        given |= {key: inside(value) for key, value in given.items() if isinstance(value, Path)}
        for key in given.keys() & STAND_INS.keys():
            if isinstance(given[key], list | tuple):
                given[key] = [stand_in(path, STAND_INS[key]) for path in given[key]]
            elif given[key]:
                given[key] = stand_in(given[key], STAND_INS[key])
        limits = '[total]\ngrowth_alert = "10%"' if given.get("since") else '[total]\nalert = "12k"'
        for key, text in (("limits", limits), ("chat_template", tiny_models.TOOL_CHATML)):
            if given.get(key):
                given[key].write_text(text)
        if str(given.get("out")) in ("DIR", "FILE"):  # Another placeholder of that name may be an input.
            given["out"] = Path(f"out-of-{name}")
        if name == "run":
            return self.prepare_run(given)
        if str(given.get("model")).endswith("config.json"):
            shutil.copy(Path(self.model).with_suffix("") / "config.json", given["model"])
        elif given.get("model") or given.get("profile"):
            given["model"] = self.model
        return name != "record"

    def prepare_run(self, given):
        if given["scenario"].endswith(".toml") and not Path(given["scenario"]).exists():
            given["scenario"] = "block.toml" if Path("block.toml").exists() else "quickstart"
        scenario = read_scenario(find_scenario(given["scenario"]))
        if any(map(is_server, given["model"] or ())):
            return False
        given["model"] = self.models(len(given["model"] or ()) or 1, given["window"] or scenario.window)
        given["dry_run"] |= scenario.needs_weights
        return True

    def models(self, count, window):
        model = self.model if window is None else self.wide_model
        return [model, *(shutil.copy(model, f"model{number}.gguf") for number in range(1, count))]


def inside(path):
    """Under the working folder, so that nothing of the tester's own is read or written."""
    return Path(re.sub(r"^~|^/|\*|\.\.", "some", str(path)))


def stand_in(path, source):
    """The path itself if it is there. Otherwise one like it, made from `source`."""
    path = inside(path)
    if path.exists() or path.name.startswith(PREFIX):
        return path
    assert path.parts[0] not in CHECKED_IN or "local" in path.parts, f"{path} is not in the repository."
    if source == RUN:
        shutil.copytree(RUN, path)
        run = RunFolder(path, read_info(path))
        for row in run.rows(ChoiceRow):
            save_miss(run.info, row, "a prompt", "an output")
    else:
        file = path if path.suffix or source != FIX_BUG else path / source.name
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, file)
    return path


def parse(words):
    name, *arguments = (PLACEHOLDERS.get(word, word) for word in words)
    if name.startswith("-"):
        return PROGRAM.make_context("preamble-bench", [name, *arguments])
    assert name in PROGRAM.commands, f"There is no command {name}."
    return PROGRAM.commands[name].make_context(name, arguments)


def is_whole(words):
    """In a sentence, a command may be named without all that it needs."""
    try:
        parse(words)
    except typer.Exit:
        return True
    except Exception as error:  # Typer does not export the class of its usage errors.
        if not re.search("Missing|requires an argument", error.format_message()):
            raise
        return False
    return True


def check_mention(words):
    known = {option for parameter in PROGRAM.commands[words[0]].params for option in parameter.opts}
    assert set(re.findall(r"(?<!\S)--[a-z-]+", " ".join(words))) <= known | {"--help"}


def nox_sessions():
    functions = ast.parse((ROOT / "noxfile.py").read_text()).body
    return {
        node.name
        for node in functions
        if any("nox.session" in ast.unparse(each) for each in getattr(node, "decorator_list", ()))
    }


def check_pytest(words, folder):
    """The files are there, and each word of -k is in the name of a test or its file."""
    paths = [ROOT / word.partition("::")[0] for word in words if word.startswith("tests")] or [ROOT / folder]
    assert all(path.exists() for path in paths)
    if "-k" in words:
        files = [file for path in paths for file in (path.rglob("test_*.py") if path.is_dir() else [path])]
        names = " ".join(
            f"{file.name} {re.findall(r'def (test_.*?)[(]', file.read_text())}" for file in files
        )
        for word in set(re.findall(r"\w+", words[words.index("-k") + 1])) - {"and", "or", "not"}:
            assert word in names


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_code_on_a_page_works(reader, page):
    for code in code_in(page):
        try:
            reader.follow(code)
        except Exception as error:
            error.add_note(f"At {name_of(page)}:{code.line}:\n{code.text}")
            raise


def broken_links(page):
    for link in map(urlsplit, links_in(page)):
        if not link.scheme:
            target = (page.parent / unquote(link.path)).resolve() if link.path else page
            has_anchors = link.fragment and target.suffix == ".md"
            if not target.exists() or (has_anchors and unquote(link.fragment) not in anchors_in(target)):
                yield link.geturl()


@pytest.mark.parametrize("page", sorted({*PAGES, *ROOT.glob("*.md"), *DATA.glob("*.md")}), ids=name_of)
def test_relative_links_and_anchors_resolve(page):
    assert list(broken_links(page)) == []


def test_a_broken_link_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# `A` b!\n[a](#a-b) [b](page.md#c) ![c](d.png) [d](https://example.com/e)")
    assert list(broken_links(page)) == ["page.md#c", "d.png"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("```sh\ncd x && .venv/bin/preamble-bench audits a.jsonl\n```", "no command audits"),
        ("```\nA=1 preamble-bench audit a.jsonl \\\n  --windows 8k\n```", "No such option"),
        ("    preamble-bench audit a.jsonl --window lots", "not a number of tokens"),
        ("| a |\n|---|\n| `preamble-bench run no-suite` |", "no scenario"),
        ("`preamble-bench report results/absent`", "not in the repository"),
        ("`fit --exact`", "--exact"),
        ("`nox -s absent`", "absent"),
        ("`nox -s bench -- -k absent`", "absent"),
        ("```toml\n[vary]\ncaches = ['warm']\n```", "unknown axis"),
        ("```python\nfrom harness import absent\n```", "cannot import"),
        ("```py\npass\n```", "Nothing tests"),
    ],
)
def test_broken_code_is_found(reader, text, said):
    Path("page.md").write_text(text)
    (code,) = code_in(Path("page.md"))
    with pytest.raises(Exception, match=said):
        reader.follow(code)
