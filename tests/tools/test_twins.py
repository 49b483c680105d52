import copy
import json
import re
from typing import get_args

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.tools.definition import Tool
from harness.tools.descriptions import shortened, without_field_descriptions
from harness.tools.finding import find_twins
from harness.tools.reading import catalogue
from harness.tools.twins import TwinKind, make_twins
from tests.tools.labelled import outlined, pool

KINDS = get_args(TwinKind)
VALUES = {"string": "x", "integer": 3, "boolean": True, "array": []}

names = st.sampled_from(["read", "Bash", "read_file", "get_x", "mcp__a__list", "n" * 64]) | st.text(
    max_size=70
)
field_names = st.sampled_from(["path", "location", "cmd", "command", "description", "oldText", "a", "a_arg"])
texts = st.sampled_from(["", "Read a file. Use `path`.", "Run a command.", "The path"]) | st.text(max_size=40)
fields = st.fixed_dictionaries({"type": st.sampled_from(list(VALUES))}, optional={"description": texts})
json_values = st.recursive(
    st.none() | st.booleans() | st.sampled_from(["path", "#/$defs/path", ""]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["properties", "required", "description", "$ref", "$defs", "anyOf", "path"]),
            inner,
            max_size=3,
        )
    ),
    max_leaves=8,
)


@st.composite
def tools(draw):
    properties = draw(st.dictionaries(field_names | st.text(max_size=6), fields, max_size=4))
    schema = {
        "type": "object",
        "properties": properties,
        "required": [name for name in properties if draw(st.booleans())],
        "additionalProperties": draw(st.booleans()),
    }
    return Tool(draw(names), draw(texts), schema)


def twin(tool, kind):
    return make_twins([tool], 1, [tool], kind)[0]


def test_twins_go_round_the_originals_and_avoid_names_in_any_case():
    read, bash = outlined("read(path*): Read a file."), outlined("bash(command*): Run a command.")
    made = make_twins([read, bash], 5, [read, bash, outlined("Read_File():")])
    assert [(tool.name, tool.twin_of) for tool in made] == [
        ("open_file", "read"),
        ("run_command", "bash"),
        ("read_tool", "read"),
        ("shell_exec", "bash"),
        ("read_tool_2", "read"),
    ]
    assert make_twins([], 3, []) == ()


@given(st.lists(tools(), min_size=1, max_size=3, unique_by=lambda tool: tool.name), st.integers(1, 7))
def test_names_are_new_and_legal_and_shared_by_the_equivalent_kinds(originals, number):
    before = copy.deepcopy([tool.parameters for tool in originals])
    made = {kind: make_twins(originals, number, originals, kind) for kind in KINDS}
    for kind, twins in made.items():
        assert len({tool.name for tool in (*originals, *twins)}) == len(originals) + number
        assert all(re.fullmatch("[A-Za-z0-9_-]{1,64}", tool.name) for tool in twins)
        assert all((tool.twin_of is None) == (kind == "near_miss") for tool in twins)
        assert all((tool.near_miss_of is None) != (kind == "near_miss") for tool in twins)
    assert len({tuple(tool.name for tool in made[kind]) for kind in KINDS if kind != "near_miss"}) == 1
    assert [tool.parameters for tool in originals] == before


@given(tools(), st.sampled_from(KINDS))
def test_a_twin_takes_the_originals_arguments_under_its_own_names(tool, kind):
    made = twin(tool, kind)
    jsonschema.Draft202012Validator.check_schema(made.parameters)
    arguments = {name: VALUES[field["type"]] for name, field in tool.parameters["properties"].items()}
    assert made.accepts({made.renamed_parameters.get(name, name): v for name, v in arguments.items()})
    if kind == "renamed_parameters":
        assert made.renamed_parameters.keys() == arguments.keys()
        assert len(made.parameters["properties"].keys() - arguments.keys()) == len(arguments)
        assert not (tool.parameters["required"] and made.accepts(arguments))
    else:
        assert without_field_descriptions(made).parameters == without_field_descriptions(tool).parameters
        assert (made.description == tool.description) == (kind == "identical")


@given(json_values, st.sampled_from(KINDS))
def test_a_broken_schema_still_gets_a_twin(value, kind):
    tool = Tool("read", "", value if isinstance(value, dict) else {"properties": value})
    made = shortened(twin(tool, kind))
    assert made.parameters.keys() >= tool.parameters.keys() - {"$ref"}
    assert bool(find_twins([tool, made])) == (kind != "near_miss")


def test_renaming_reaches_branches_dependencies_and_references_but_not_nested_fields():
    inner = {
        "properties": {"path": {"type": "string"}, "more": {"properties": {"path": {"type": "integer"}}}},
        "anyOf": [{"required": ["path"]}, {"required": ["url"]}],
        "dependentRequired": {"url": ["more"]},
    }
    pointing = {**inner, "properties": {**inner["properties"], "url": {"$ref": "#/properties/path"}}}
    for schema in (pointing, {"$ref": "#/$defs/Input", "$defs": {"Input": inner}}):
        made = twin(Tool("t", "", schema), "renamed_parameters")
        assert made.renamed_parameters == {"path": "location", "more": "more_arg", "url": "address"}
        assert made.accepts({"address": "x", "more_arg": {"path": 1}})
        assert not made.accepts({"address": "x"})
        assert not made.accepts({"location": "x", "more_arg": {"path": "x"}})
        assert not made.accepts({"path": "x"})
    assert not twin(Tool("t", "", pointing), "renamed_parameters").accepts({"address": 1, "more_arg": {}})


def test_renaming_follows_mentions_of_a_parameter_but_not_the_ordinary_word():
    tool = outlined("t(path, offset, limit, oldText): The path is long. Use offset/limit, `path` or oldText.")
    expected = "The path is long. Use start/max_count, `location` or originalText."
    assert twin(tool, "renamed_parameters").description == expected


def test_a_paraphrase_keeps_figures_code_and_the_names_of_parameters():
    text = "Read a file, up to 2000 lines. Do not run `show the folder`. Pass a directory such as ./folder/x."
    assert twin(outlined(f"t(directory): {text}"), "paraphrase").description == (
        "Show a file, up to 2000 lines. Don't run `show the folder`. Pass a directory like ./folder/x."
    )


def test_a_common_name_for_another_job_is_not_given_that_jobs_wording():
    tool = outlined("find(collection*): Find the documents that match a filter.")
    assert twin(tool, "identical").name == "find_tool"
    assert "glob" not in twin(tool, "near_miss").description


def test_the_shipped_built_ins_are_reworded_in_every_field():
    for tool in (tool for tool in pool().values() if tool.category == "builtin_tools"):
        made = twin(tool, "paraphrase")
        shared = set(tool.description.split()) & set(made.description.split())
        assert len(shared) <= len(set(tool.description.split())) / 2
        for name, field in tool.parameters["properties"].items():
            assert "description" not in field or made.parameters["properties"][name] != field


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "near_miss"])
def test_real_tools_get_twins_of_about_their_length(samples, kind):
    def length(tool):
        return len(json.dumps(tool.as_openai()))

    for tool in (*pool(samples).values(), *catalogue()):
        made = twin(tool, kind)
        assert abs(length(made) - length(tool)) < 0.15 * length(tool) + 20
        if kind == "paraphrase":
            assert re.findall(r"\d+", made.description) == re.findall(r"\d+", tool.description)


def test_a_near_miss_does_not_say_to_use_it_for_the_original_job():
    original = Tool("bash", "Run a shell command. Use it to run tests.", {"type": "object"})
    assert "run tests" not in twin(original, "near_miss").description
