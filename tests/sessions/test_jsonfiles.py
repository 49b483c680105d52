import json

import pytest

from harness import jsonfiles
from harness.errors import UserError
from harness.jsonfiles import JsonFile
from tests.sessions.builders import packed


def load(tmp_path, data, name="file"):
    (tmp_path / name).write_bytes(data)
    file = JsonFile(tmp_path / name)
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
        (b'{"a":1}\n{"b":"cut \xe2\x82{"a":2}\n', 1),
        (b'{"a":1}\n{"b":[1,\0\0\0{"a":2}\n', 1),
        (b'{"b":1,\n{"a":1}\n{"a":2}\n', 1),
        (b'{"a":1}\n{"a":2}\n{"b":{"a":3}', 1),
        (b'[INFO] starting\nready\n{"a":1}\n{"a":2}\n', 2),
        (b'Exporting session: x{\n "a": 1\n}\n{"a":2}', 0),
        (b'{\n "a": 1\n}\n{"a":2}\nAll done, goodbye.', 1),
    ],
)
def test_files_as_they_are_really_left(tmp_path, data, skipped):
    assert load(tmp_path, data) == ([{"a": 1}, {"a": 2}], skipped)


def test_a_document_with_a_whole_object_on_a_line_is_still_a_document(tmp_path):
    assert load(tmp_path, b'{"m": [\n{"a":1}\n]}') == ([{"m": [{"a": 1}]}], 0)


@pytest.mark.parametrize("damaged", [b'\0\0\0{"a":2}', b'{"a":"\0\0\0"}', b'{"a":tr\0\0\0}'])
def test_a_document_is_read_up_to_a_run_of_nul(tmp_path, damaged):
    assert load(tmp_path, b'{"m": [\n {"a":1},\n ' + damaged + b',\n {"a":3}\n]}') == ([{"m": [{"a": 1}]}], 1)


@pytest.mark.parametrize("indent", [None, 1])
def test_a_document_cut_anywhere_keeps_its_whole_items(tmp_path, indent):
    items = [{"text": "é\n", "ok": True}, {"list": [{"a": None}]}, {"n": "3"}]
    data = json.dumps({"info": "x", "items": items}, indent=indent, ensure_ascii=False).encode()
    counts = []
    for length in range(data.index(b"[") + 1, len(data)):
        (value,), skipped = load(tmp_path, data[:length])
        counts.append(len(value["items"]))
        assert (value, skipped) == ({"info": "x", "items": items[: counts[-1]]}, 1)
    assert counts == sorted(counts)
    assert set(counts) == {0, 1, 2, 3}


def test_a_packed_file_is_read_as_far_as_it_goes(tmp_path):
    first, second = packed(b'{"a":1}\n'), packed(b'{"a":2}\n')
    assert load(tmp_path, first + second, "f.jsonl.zst") == ([{"a": 1}, {"a": 2}], 0)
    assert load(tmp_path, first + second[:-4], "f.jsonl.zst") == ([{"a": 1}], 1)
    with pytest.raises(UserError, match="cannot be unpacked"):
        load(tmp_path, b'{"a":1}', "f.jsonl.zst")


def test_a_packed_file_is_refused_by_its_unpacked_size(tmp_path, monkeypatch):
    with pytest.raises(jsonfiles.LimitError, match="times its size"):
        load(tmp_path, packed(b"\n" * 2**24), "f.zst")
    monkeypatch.setattr(jsonfiles, "MAX_UNPACKED_BYTES", 8)
    with pytest.raises(jsonfiles.LimitError, match="unpacks to over"):
        load(tmp_path, packed(b'{"a":1}\n' * 2), "f.zst")


def test_line_separators_stay_and_lone_surrogates_go(tmp_path):
    data = '["a\u2028b", "\\ud83d", "\\ud83d\\ude00", NaN]'.encode()
    assert load(tmp_path, data) == ([["a\u2028b", "\ufffd", "\U0001f600", None]], 0)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'[\n{"a":1},\n{a:2},\n{"a":3}\n]', "not valid JSON.*line 3"),
        ('{"a":"é"}'.encode("cp1252"), "not UTF-8"),
        ('{"a":1}\n{"a":2}\n'.encode("utf-16"), "not UTF-8"),
        (b"[" * 101 + b"]" * 101, "nested over 100"),
        (b"[" * 100_000, "nested over 100"),
    ],
    ids=["mistyped", "cp1252", "utf-16", "deep", "very deep"],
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
