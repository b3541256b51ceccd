"""Shows how training goes: a bar in a terminal or notebook, a line an epoch in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

Report = Callable[[float, list[dict[str, float]]], None]


@contextmanager
def progress_bar(headline: str, shown: bool) -> Iterator[Report]:
    console = Console(quiet=not shown, markup=False, highlight=False, soft_wrap=True)
    console.print(headline)
    is_live = shown and (console.is_terminal or console.is_jupyter)
    epochs_shown = 0

    def report(progress: float, history: list[dict[str, float]]) -> None:
        nonlocal epochs_shown
        status = "Epoch 1"
        if history:
            last = history[-1]
            *_, (name, value) = last.items()
            score = name.replace("_", " ").replace("dice", "Dice")
            status = f"Epoch {len(history)}: loss {last['loss']:.3f}, {score} {value:.3f}"
        if not is_live and len(history) > epochs_shown:
            console.print(f"{status} ({progress:.0%})")
        epochs_shown = len(history)
        bar.update(task, completed=progress, description=status if progress < 1 else "Saving")

    with Progress(console=console, disable=not is_live, refresh_per_second=2) as bar:
        task = bar.add_task("Starting", total=1)
        yield report
