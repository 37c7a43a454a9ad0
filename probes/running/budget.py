"""The time that one command may take."""

import contextlib
import time
from collections.abc import Iterator

# Time for a trial to write its record after its deadline, before it is killed.
GRACE_SECONDS = 3.0
# A trial with less time than this cannot even import JAX.
SHORTEST_TRIAL_SECONDS = 2.0


class Budget:
    """A clock that starts when it is made."""

    def __init__(self, seconds: float) -> None:
        self._total, self._held, self._started = seconds, 0.0, time.perf_counter()
        self.reserve = 0.0  # seconds that the final timing will need

    @property
    def seconds(self) -> float:
        """The whole budget, less what is held back for later stages."""
        return max(0.0, self._total - self._held)

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    @property
    def remaining(self) -> float:
        """The seconds that the next trial may take."""
        return self.seconds - self.elapsed - self.reserve - GRACE_SECONDS

    @contextlib.contextmanager
    def held_back(self, seconds: float) -> Iterator[None]:
        """Inside this block, the budget is that much smaller."""
        self._held += seconds
        try:
            yield
        finally:
            self._held -= seconds

    def cancel(self) -> None:
        """Allow no more trials, since the user has interrupted the command."""
        self._total = 0.0
