import os

import pytest

from harness.errors import UserError
from harness.recording import file
from harness.recording.file import append

LINE = '{"format_version":1,"time":"2026-01-01T00:00:00.000Z","path":"/v1/messages"}\n'


def test_a_line_cut_off_anywhere_costs_only_itself(tmp_path):
    out = tmp_path / "r"
    for length in range(1, len(LINE)):
        out.write_text(LINE[:length])
        append(out, LINE)
        append(out, LINE)
        assert out.read_text() == f"{LINE[:length]}\n{LINE}{LINE}"


@pytest.mark.parametrize("text", ["", "\n", f"\ufeff{LINE}", f"\r\n{LINE[:-1]}\r\n", LINE.replace(",", ", ")])
def test_a_recording_saved_again_is_added_to(tmp_path, text):
    out = tmp_path / "r"
    out.write_bytes(text.encode())
    append(out, LINE)
    assert (out.read_bytes(), out.stat().st_mode & 0o777) == ((text + LINE).encode(), 0o600)


@pytest.mark.parametrize(
    "data",
    [
        b"notes",
        b'{\n "format_version": 1,\n "time": 1}',
        b'{"format_version":2,"time":1}',
        bytes(5000),
        b"\xff",
    ],
    ids=["text", "document", "newer", "zeros", "binary"],
)
def test_anything_else_is_refused(tmp_path, data):
    out = tmp_path / "r"
    out.write_bytes(data)
    with pytest.raises(UserError, match="other than a recording"):
        append(out, LINE)
    assert out.read_bytes() == data


def test_a_folder_a_pipe_and_a_missing_folder_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in ((".", "Is a directory"), ("pipe", "not an ordinary file"), ("a/b", "No such file")):
        with pytest.raises(UserError, match=cause):
            append(tmp_path / name, "")


def test_a_new_file_is_private_and_never_outgrows_the_reader(tmp_path, monkeypatch):
    out = tmp_path / "r"
    monkeypatch.setattr(file, "MAX_FILE_BYTES", len(LINE) + 10)
    append(out, LINE)
    with pytest.raises(UserError, match="Start another"):
        append(out, LINE)
    assert (out.read_text(), out.stat().st_mode & 0o777) == (LINE, 0o600)
