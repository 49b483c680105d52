from dataclasses import replace
from math import comb
from pathlib import Path

import pytest

from harness.tools.finding import find_twins
from harness.tools.reading import catalogue
from harness.tools.twins import make_twins
from tests.tools.labelled import found_pairs, is_for_tuning, labelled_pairs, outlined, pool

DOCS = Path(__file__).parents[2] / "docs" / "twins.md"


def names_of(groups):
    return [[tool.name for tool in group] for group in groups]


def account_a():
    return [tool for key, tool in pool().items() if key.startswith("account-a:")]


def test_account_a_has_five_pairs_and_no_more():
    assert names_of(find_twins(account_a())) == [
        ["read", "read_file"],
        ["bash", "run_command"],
        ["grep", "search_files"],
        ["find", "find_files"],
        ["ls", "list_directory"],
    ]


def test_the_catalogue_has_no_twins():
    assert find_twins(catalogue()) == find_twins([]) == []


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("read(path*): Read a file.", "mcp__filesystem__read_text_file(path*): Read a file as text."),
        ("Bash(command*): Runs a bash command.", "exec_command(cmd*): Runs a command in a terminal."),
        ("shell(command*):", "runCommand(cmd*):"),
        ("Grep(pattern*): Search with ripgrep.", "search_files(regex*, glob): Search files for a regex."),
        ("Glob(pattern*): Match a glob.", "search_files(pattern*): Find files by name, not by regex."),
        ("move_file(a*, b*): Move a file.", "mcp__filesystem__move_file(c*, d*): Move or rename a file."),
        ("get_invoice(id*): Get an invoice.", "fetchInvoice(key*): Retrieves the invoice."),
    ],
)
def test_twins(first, second):
    tools = (outlined(first), outlined(second))
    assert find_twins(tools) == [tools]
    assert find_twins(tools[::-1]) == [tools[::-1]]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("list_issues(repo*): List issues in a repo.", "list_pull_requests(repo*): List them in a repo."),
        ("get_user(id): Get a user.", "get_users(id): Get users."),
        ("delete_user(id*): Delete a user.", "remove_user(id*): Remove a user from the team."),
        ("enable_rule(id*): Call the API.", "disable_rule(id*): Call the API."),
        ("step_1(): Run the step.", "step_2(): Run the step."),
        ("mcp__work__send_mail(to*): Send mail.", "mcp__home__send_mail(to*): Send mail."),
        ("create_issue(title*): Create an issue.", "mcp__jira__create_issue(title*): Create an issue."),
        ("bash(command*): Run a command.", "run_command(command*): Run a command on the router."),
        ("bash(command*): Run a command.", "powershell(command*): Run a command."),
        ("bash(command*): Run a command.", "run_command(command*): Run a git command."),
        ("bash(command*): Run a command.", "execute_command(command*): Execute a kubectl command."),
        ("read(path*): Read a file.", "mcp__nas__read_file(path*): Read a file."),
        ("read(path*): Read a file.", "read_file(path*): Read a file from Dropbox."),
        ("read(path*): Read a file.", "open_file(path*): Open a file in the editor."),
        ("read(path*): Read a file.", "open_file(path*): Open a file with its default application."),
    ],
)
def test_look_alikes(first, second):
    tools = [outlined(first), outlined(second)]
    assert find_twins(tools) == find_twins(tools[::-1]) == []


@pytest.mark.parametrize("kind", ["identical", "paraphrase", "renamed_parameters"])
def test_our_equivalent_twins_are_found(kind):
    tools = catalogue()
    twins = make_twins(tools, len(tools), tools, kind)
    assert find_twins(tools + twins) == list(zip(tools, twins, strict=True))


@pytest.mark.parametrize("kind", ["identical", "paraphrase", "renamed_parameters", "near_miss"])
def test_twins_of_built_ins_are_told_from_near_misses_by_their_text_alone(kind):
    tools = [tool for tool in account_a() if tool.category == "builtin_tools"]
    twins = [replace(t, twin_of=None, near_miss_of=None) for t in make_twins(tools, len(tools), tools, kind)]
    assert find_twins(tools + twins) == ([] if kind == "near_miss" else list(zip(tools, twins, strict=True)))


def test_our_near_misses_are_nobodys_twins():
    tools = catalogue()
    assert find_twins(tools + make_twins(tools, len(tools), tools, "near_miss")) == []


def test_the_stated_precision_and_recall_are_what_the_labels_give(samples):
    tools = pool(samples)
    assert {key for pair in labelled_pairs() for key in pair} <= tools.keys()
    github = {key for key in tools if key.startswith("github:")}
    assert len(github) == 117
    tuning = {key for key in tools if is_for_tuning(key)}
    found, twins = found_pairs(tools), labelled_pairs()
    parts = {
        "tuning half": (comb(len(tuning), 2), tuning.issuperset),
        "held-out half": (comb(len(tools), 2) - comb(len(tuning), 2), lambda p: not tuning.issuperset(p)),
        "GitHub's 117 tools alone": (comb(117, 2), github.issuperset),
    }
    rows = []
    for part, (pairs, includes) in parts.items():
        mine, true = set(filter(includes, found)), set(filter(includes, twins))
        right = len(mine & true)
        rows.append(f"| {part} | {pairs:,} | {share(right, len(mine))} | {share(right, len(true))} |")
        if part != "GitHub's 117 tools alone":
            for table in ("common", "other"):
                labelled = true & labelled_pairs(table)
                rows.append(f"| - {table} jobs | | | {share(len(mine & labelled), len(labelled))} |")
    assert "\n".join(rows) in DOCS.read_text(encoding="utf-8"), "\n".join(rows)


def share(part, whole):
    return f"{part} of {whole} ({part / whole:.0%})" if whole else "none found"
