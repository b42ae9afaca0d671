"""What the benchmarks share: their options, timing, and the line that reports a result."""

import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hf_bpeatt.files import read_lines

BPEATT = [sys.executable, "-m", "hf_bpeatt"]
# A child's peak memory starts from its parent's, so a small process starts the command and reports the peak.
_MEASURING = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print("", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


@dataclass(frozen=True)
class Setup:
    data: Path
    work: Path  # Trained models are kept here between runs.
    device: str
    eole: str
    joeynmt: str
    scale: float

    def lines(self, *patterns: str) -> list[str]:
        return [
            line.strip()
            for pattern in patterns
            for path in sorted(self.data.glob(pattern))
            for line in read_lines(path)
        ]

    def write(self, name: str, lines: Sequence[str]) -> Path:
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(line + "\n" for line in lines), "utf-8")
        return path


def shape(width: int, layers: int = 4) -> dict[str, int]:
    sizes = {"layers": layers, "ffn_dim": 2 * width, "attention_heads": 4}
    return {"d_model": width} | {
        f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()
    }


# The layers that the peers have, in place of the preset's.
MARIAN_LAYERS = {
    "normalize_before": False,
    "rotary_positions": False,
    "gated_ffn": False,
    "activation_function": "relu",
    "dropout": 0.1,
}


def flags(settings: Mapping[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in settings.items()]


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_bytes: int


def run(command: Sequence[object]) -> Finished:
    """Run a command to its end; show its output only if it fails."""
    started = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-c", _MEASURING, *map(str, command)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    seconds = time.perf_counter() - started
    if result.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{result.stdout[-3000:]}")
    output, _, peak = result.stdout.rpartition(" ")
    return Finished(output, seconds, int(peak) * (1 if sys.platform == "darwin" else 1024))


def best_time(work: Callable[[], object], repeats: int = 3) -> float:
    def once() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return min(once() for _ in range(repeats))


def best_times(works: Sequence[Callable[[], object]], repeats: int = 3) -> list[float]:
    """In turns, so that a slow spell of the machine falls on all."""
    rounds = [[best_time(work, repeats=1) for work in works] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def report(work: str, ours: float, peers: Mapping[str, float], unit: str, note: str = "") -> None:
    """The ratio is against the best peer. More is better, except in seconds and MiB."""
    ratio = min(peers.values()) / ours if unit in ("s", "MiB") else ours / max(peers.values())
    digits = 2 if unit == "s" else 0
    others = ", ".join(f"{name} {value:,.{digits}f}" for name, value in peers.items())
    print(f"| {work} | {ours:,.{digits}f} {unit} | {others} | {ratio:.2f}x | {note} |", flush=True)
