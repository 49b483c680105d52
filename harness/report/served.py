from harness.report.document import Block
from harness.report.model import ModelResults


def server_blocks(model: ModelResults) -> list[Block]:
    return []
