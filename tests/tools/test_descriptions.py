import copy

import pytest

from harness.tools.definition import Tool
from harness.tools.descriptions import shortened, without_field_descriptions

SCHEMA = {
    "type": "object",
    "properties": {
        "description": {"type": "string", "description": "What it is for. Keep it short."},
        "properties": {"type": "object", "default": {"description": "Data. Not a schema."}},
        "steps": {
            "type": "array",
            "items": {"anyOf": [{"$ref": "#/$defs/step", "description": "A. B."}, True]},
        },
    },
    "$defs": {"step": {"properties": {"description": {"description": "One. Two."}}}},
    "required": ["description"],
}


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("Read a file. Images work too.", "Read a file."),
        ("Run a tool, e.g. Git. Waits for it.", "Run a tool, e.g. Git."),
        ("Opens setup.py in version 3.11. More.", "Opens setup.py in version 3.11."),
        ("Counts lines, words etc. and prints them. More.", "Counts lines, words etc. and prints them."),
        ("Read a file. offset counts from one.", "Read a file."),
        ("- Finds files\n- Sorts them", "- Finds files"),
        ("\n### When to use\n\nFor plans that\nhave steps. Not otherwise.", "For plans that\nhave steps."),
        ("Edits a file\r\n\r\nUsage: carefully", "Edits a file"),
        ("读取文件。支持图片。", "读取文件。"),
        ("No full stop", "No full stop"),
        ("", ""),
    ],
)
def test_the_first_sentence_is_kept(text, first):
    assert shortened(Tool("t", text, {})).description == first


def test_fields_are_shortened_at_every_depth_and_data_is_left_alone():
    before = copy.deepcopy(SCHEMA)
    schema = shortened(Tool("t", "", SCHEMA)).parameters
    assert schema["properties"]["description"]["description"] == "What it is for."
    assert schema["properties"]["steps"]["items"]["anyOf"][0]["description"] == "A."
    assert schema["$defs"]["step"]["properties"]["description"] == {"description": "One."}
    assert schema["properties"]["properties"] == SCHEMA["properties"]["properties"]
    assert before == SCHEMA


def test_a_parameter_named_description_outlives_the_descriptions():
    tool = without_field_descriptions(Tool("t", "One. Two.", SCHEMA, "mcp_tools"))
    assert (tool.description, tool.category) == ("One. Two.", "mcp_tools")
    assert tool.parameters == {
        "type": "object",
        "properties": {
            "description": {"type": "string"},
            "properties": SCHEMA["properties"]["properties"],
            "steps": {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/step"}, True]}},
        },
        "$defs": {"step": {"properties": {"description": {}}}},
        "required": ["description"],
    }
