import pytest

from tests.audit.making import TOOLS, invoke, log, save, sections, tool
from tests.sessions.builders import pi, pi_reply, user

# With its tags, the section is exactly 2,000 bytes.
INSTRUCTIONS = "é" * 100 + "x" * 1763


@pytest.fixture
def check(tmp_path):
    capture = save(tmp_path / "request.json", log([], lambda _: sections(INSTRUCTIONS)))

    def run(limits, *arguments, paths=(capture,)):
        (tmp_path / "limits.toml").write_bytes(limits.encode())
        return invoke("check", *paths, "--limits", tmp_path / "limits.toml", *arguments)

    return run


@pytest.mark.parametrize(
    ("limits", "code"),
    [
        ('[total]\nwarning = "8k"\nalert = "20KB"', 0),
        ('[total]\nwarning = 100\nalert = "8K tokens"', 1),
        ('[sections.project_context]\nalert = "2kb"', 0),
        ('[sections.project_context]\nalert = "1,999 bytes"', 2),
        ('\ufeff[Categories."Instruction Files"]\r\n\r\nWARNING = "1 KiB"\r\n', 1),
        ('[tools."*"]\nwarning = 10\n[tools.bash]\nalert = "0B"', 2),
        ("[categories.mcp_tools]\nalert = 0\noptional = true\n[total]\nalert = 9000", 0),
    ],
)
def test_the_exit_code_is_the_worst_level(check, limits, code):
    result = check(limits)
    assert result.exit_code == code
    assert result.stdout.startswith(["FINE", "WARNING", "ALERT"][code])


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ("", "sets no limit"),
        ("[total]", "sets no limit"),
        ("[total]\nalert = 8k", "in quotes"),
        ("[total]\nalert = true", "cannot be True"),
        ("[total]\nalert = -1", "cannot be -1"),
        ("[total]\nalert = 8.000", "cannot be 8.0"),
        ('[total]\nalert = "10%"', "cannot be"),
        ("[total]\nalret = 5", "unknown key 'alret'"),
        ("[total]\nwarning = 9\nalert = 5", "above its alert"),
        ("total = 5", "needs a level"),
        ("[categories.skils]\nalert = 5", "is no category"),
        ("[sections.journal]\nalert = 5\n[total]\nalert = 5", "Nothing matches the limit on section journal"),
        ("[total]\ngrowth_alert = 5", "Give --since"),
    ],
)
def test_limits_that_cannot_be_applied_exit_3(check, limits, cause):
    result = check(limits)
    assert (result.exit_code, cause in result.stderr) == (3, True)


def test_input_that_cannot_be_checked_exits_3(check, tmp_path):
    limits = "[total]\nalert = 90000"
    stand_in = check(limits, paths=[save(tmp_path / "old.jsonl", pi(user("Go."), pi_reply("Done.")))])
    assert (stand_in.exit_code, "preamble-bench record" in stand_in.stderr) == (3, True)
    assert check(limits, paths=[tmp_path / "missing.jsonl"]).exit_code == 3
    assert check(limits, "--model", tmp_path / "missing.gguf").exit_code == 3


@pytest.mark.parametrize("arguments", [[], ["a"], ["a", "--limits"], ["a", "--limits", "b", "--unknown"]])
def test_a_usage_error_is_not_an_alert(arguments):
    assert invoke("check", *arguments).exit_code == 3
    assert invoke("check", "--help").exit_code == 0


def test_growth_since_a_saved_audit(check, tmp_path):
    saved = tmp_path / "audit.json"
    saved.write_text(invoke("audit", tmp_path / "request.json", "--json").stdout)
    grown = log([], lambda _: sections(INSTRUCTIONS + " and more" * 10), lambda _: [*TOOLS, tool("late")])
    paths = [tmp_path / "request.json", save(tmp_path / "grown.json", grown)]
    assert (
        check('[total]\ngrowth_alert = 0\n[tools."*"]\ngrowth_alert = "0%"', "--since", saved).exit_code == 0
    )
    limits = '[sections.project_context]\ngrowth_warning = "89B"\ngrowth_alert = "90B"'
    assert check(limits, "--since", saved, paths=paths).exit_code == 1
    new_tool = check('[tools."*"]\ngrowth_alert = "50%"', "--since", saved, paths=paths)
    assert (new_tool.exit_code, "tool late, growth" in new_tool.stdout) == (2, True)

    limits = "[total]\ngrowth_alert = 5"
    assert "not a saved audit" in check(limits, "--since", paths[0]).stderr
    saved.write_text(saved.read_text().replace("SmolLM2", "Other"))
    assert "same --model" in check(limits, "--since", saved).stderr
