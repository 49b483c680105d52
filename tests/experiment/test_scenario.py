import pytest

from harness.errors import UserError
from harness.experiment.scenario import find_scenario, read_scenario, suite_names


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "s.toml").write_bytes(text.encode(encoding))
    return read_scenario(tmp_path / "s.toml")


def test_vary_is_a_cross_product_with_the_baseline_first(tmp_path):
    scenario = read(tmp_path, 'kv_bits = 8\n[vary]\npreamble_tokens = ["25%", 100]\ncache = ["warm", "cold"]')
    conditions = scenario.conditions(8192)
    assert [tuple(values.values()) for values, _ in conditions] == [
        (2048, "warm"), (2048, "cold"), (100, "warm"), (100, "cold")
    ]  # fmt: skip
    assert {condition.kv_bits for _, condition in conditions} == {8}


def test_a_file_as_people_type_it_reads_like_a_clean_one(tmp_path):
    clean = read(
        tmp_path,
        'window = 8192\nmeasure = ["tool_choice"]\n[vary]\ncache = ["model_switch"]\nreserve_tokens = [2048]',
    )
    typed = 'Window = "8K"\r\n\r\nmeasure = "Tool-Choice"\r\n'
    typed += '[Vary]\r\ncache = "Model-Switch"\r\nreserve-tokens = ["2k", "2,048"]'
    typed = read(tmp_path, typed, "utf-8-sig")
    assert (typed.window, typed.measure, typed.conditions(8192)) == (
        8192,
        clean.measure,
        clean.conditions(8192),
    )


def test_paths_are_relative_to_the_file(tmp_path):
    (tmp_path / "local").mkdir()
    scenario = read(tmp_path, 'sessions = ["a.jsonl"]\nmodels = ["local:4bit", "owner/repo:Q4_0"]')
    assert scenario.sessions == [str(tmp_path / "a.jsonl")]
    assert scenario.models == [f"{tmp_path}/local:4bit", "owner/repo:Q4_0"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("repeat = 3", "Did you mean repeats"),
        ("[vary]\npreamble_token = [1]", "Did you mean preamble_tokens"),
        ("[vary]\nrepeats = 3", r"Move it above \[vary\]"),
        ('[vary]\ncache = ["hot"]', "cache cannot be 'hot'.*'warm'"),
        ("[vary]\ntool_count = [-1]", "tool_count cannot be -1"),
        ("[vary]\ntool_count = [true]", "tool_count cannot be True"),
        ("[vary]\ntool_count = [[1]]", "tool_count cannot be"),
        ("[vary]\ntool_count = []", "needs either"),
        ('cache = "warm"\n[vary]\ncache = ["cold"]', "needs either"),
        ('window = "big"', "like 8192 or 8k"),
        ("window = 8k", "in quotes"),
        ("vary = 3", "must be a table"),
        ('measure = ["speed"]', "measure cannot be 'speed'"),
        (f"[vary]\ntool_count = {list(range(50))}\nduplicate_tools = {list(range(50))}", "limit is 2,000"),
        ("a = " + "[" * 50_000, "TOML"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_gets_one_line_with_its_remedy(tmp_path, text, said):
    with pytest.raises(UserError, match=said) as caught:
        read(tmp_path, text)
    assert "\n" not in str(caught.value)


def test_an_unknown_suite_lists_the_known_ones():
    with pytest.raises(UserError, match="quickstart"):
        find_scenario("quikstart")


@pytest.mark.parametrize("name", ["quickstart.toml", "~nobody-at-all.toml"])
def test_a_missing_file_is_not_taken_for_a_suite_or_a_home(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="There is no scenario"):
        find_scenario(name)


def test_the_suites_scale_to_a_large_window():
    assert {"quickstart", "tool-count", "cache-states", "duplicate-tools"} <= set(suite_names())
    suites = {name: read_scenario(find_scenario(name)).conditions(131_072) for name in suite_names()}
    sizes = sorted({condition.preamble_tokens for _, condition in suites["preamble-size"]})
    assert sizes[1] == pytest.approx(18_000, rel=0.01) and sizes[-1] > 36_000
    assert {16_384, 32_768} <= {condition.reserve_tokens for _, condition in suites["reserve"]}
