"""What a command tells whoever is watching, and asks them."""

from dataclasses import dataclass, field

from bench.store.spend import Spend


@dataclass
class Progress:
    what: str
    total: int
    done: int = 0
    running: int = 0
    failed: int = 0
    spend: Spend = field(default_factory=Spend)
    is_simulated: bool = False
    seconds_left: float | None = None
    waiting_until: float | None = None


class Observer:
    """Silent, and agrees to everything. The command line has its own."""

    def say(self, message: str) -> None:
        pass

    def update(self, progress: Progress | None) -> None:
        """None ends the display."""

    def confirm(self, question: str) -> bool:
        return True
