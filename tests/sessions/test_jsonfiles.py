import pytest

from harness import jsonfiles
from harness.errors import UserError
from harness.jsonfiles import JsonFile


def load(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    file = JsonFile(tmp_path / "file")
    return list(file), file.skipped_lines


@pytest.mark.parametrize(
    ("data", "skipped"),
    [
        (b'\xef\xbb\xbf\r\n{"a":1}\r\n\r\n{"a":2}', 0),
        (b'{"a":1}{"a":2}\n', 0),
        (b'{"a":1}\n\0\0\0{"a":2}\n\0\0', 0),
        (b'{\n  "a": 1\n}\n{\n  "a": 2\n}\n', 0),
        (b'{"a":"cut\n\n{"a":1}\n{"a":2}\n', 1),
        (b'{"a":1}\nnoise\n{"a":2}\n{"a":"\xe2\x82', 2),
    ],
)
def test_files_as_they_are_really_left(tmp_path, data, skipped):
    assert load(tmp_path, data) == ([{"a": 1}, {"a": 2}], skipped)


def test_a_document_with_a_whole_object_on_a_line_is_still_a_document(tmp_path):
    assert load(tmp_path, b'{"m": [\n{"a":1}\n]}') == ([{"m": [{"a": 1}]}], 0)


def test_line_separators_stay_and_lone_surrogates_go(tmp_path):
    data = '["a\u2028b", "\\ud83d", "\\ud83d\\ude00", NaN]'.encode()
    assert load(tmp_path, data) == ([["a\u2028b", "\ufffd", "\U0001f600", None]], 0)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'[\n{"a":1},\n{"a":', "not valid JSON.*line 3"),
        ('{"a":"é"}'.encode("cp1252"), "not UTF-8"),
        ('{"a":1}\n{"a":2}\n'.encode("utf-16"), "not UTF-8"),
        (b"[" * 101 + b"]" * 101, "nested over 100"),
        (b"[" * 100_000, "nested over 100"),
    ],
    ids=["cut", "cp1252", "utf-16", "deep", "very deep"],
)
def test_refusals_name_the_cause(tmp_path, data, cause):
    with pytest.raises(UserError, match=cause):
        load(tmp_path, data)


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_VALUE_CHARACTERS"])
@pytest.mark.parametrize("data", [b"[1, 2, 3, 4, 5]", b"[\n1,\n2,\n3,\n4\n]"])
def test_size_limits(tmp_path, monkeypatch, limit, data):
    monkeypatch.setattr(jsonfiles, limit, 8)
    with pytest.raises(jsonfiles.LimitError):
        load(tmp_path, data)
