import pytest

from harness.context.kinds import reads_whole_file
from harness.sessions.model import ToolCall


@pytest.mark.parametrize("command", ["cat a.py", ["cat", "a.py"], ["bash", "-lc", "cat a.py"]])
def test_a_whole_file_read_is_seen_however_the_command_is_given(command):
    assert reads_whole_file(ToolCall("", "shell", {"command": command}), None)
