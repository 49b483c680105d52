"""What every measuring loop works with."""

from dataclasses import dataclass

from harness.experiment.host import Host
from harness.experiment.progress import Progress
from harness.experiment.scenario import Scenario
from harness.results.folder import RunFolder


@dataclass(frozen=True)
class Bench:
    scenario: Scenario
    host: Host
    folder: RunFolder
    progress: Progress
    budget_bytes: int
