"""Doing something once transformers is imported, without importing it. That takes seconds, and `--help` needs none."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Watcher:
    """A finder that only wraps what the others find.

    If one of our own modules is what imports transformers, the work waits until that module is complete.
    """

    def __init__(self) -> None:
        self.waiting: list[Callable[[], object]] = []
        self.depth = 0

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not self.waiting or (name != "transformers" and not name.startswith(f"{__package__}.")):
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: self._execute(execute, module)  # type: ignore[method-assign]
        return spec

    def _execute(self, execute: Callable[[ModuleType], None], module: ModuleType) -> None:
        self.depth += 1
        try:
            execute(module)
        finally:
            self.depth -= 1
        self.work_if_ready()

    def work_if_ready(self) -> None:
        if not self.depth and "transformers" in sys.modules:
            tasks, self.waiting = self.waiting, []
            for task in tasks:
                task()


_WATCHER = _Watcher()


def after_importing_transformers(task: Callable[[], object]) -> None:
    if _WATCHER not in sys.meta_path:
        sys.meta_path.insert(0, _WATCHER)
    _WATCHER.waiting.append(task)
    _WATCHER.work_if_ready()
