#!/usr/bin/env python3
"""Times `tnmpi --device cuda` on one GPU. Needs cotengra, PyTorch and CuPy, and `mpiexec` and `tnmpi` on the PATH.

whole   tnmpi and cotengra run a plan on the same numbers, and the results must agree. "lead" is the time of cotengra's
        better backend over ours.
slice   One slice of a plan in c64, beside the GPU's large complex product and the bound that memory traffic sets.
peer    What the other two start for cotengra's side, so that it is timed from the start of a process too.
"""

import argparse
import importlib
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import cotengra  # type: ignore[import-not-found, import-untyped, unused-ignore]
import numpy  # type: ignore[import-not-found, unused-ignore]

DTYPES = {"f32": "<f4", "f64": "<f8", "c64": "<c8", "c128": "<c16"}
BACKENDS = ["torch", "cupy"]


@dataclass
class Times:
    """In seconds."""

    warm: float
    """The contraction alone, with the inputs on the GPU and all kernels loaded."""
    cold: float
    """The first contraction in an open context, with the copying of inputs and the loading of kernels."""
    process: float
    """From the start of the process to its end, or for cotengra only to its first result."""

    def __str__(self) -> str:
        return "   ".join(f"{name} {seconds:8.4f} s" for name, seconds in asdict(self).items())


def least(runs: list[Times]) -> Times:
    return Times(*(min(getattr(run, field.name) for run in runs) for field in fields(Times)))


@dataclass
class Case:
    """A folder with the files `net`, `plan` and `data`."""

    folder: Path
    dtype: str

    def tree(self) -> Any:
        network, plan = (json.loads((self.folder / name).read_text()) for name in ("net", "plan"))
        tree = cotengra.ContractionTree.from_path(
            network["inputs"], network["output"], network["size_dict"], path=plan["path"]
        )
        for label in plan["sliced"]:
            tree.remove_ind_(label)
        return tree

    def fill(self, network: dict[str, Any], plan: dict[str, Any]) -> None:
        """With numbers of either sign, scaled so that the result is near 1."""
        (self.folder / "net").write_text(json.dumps(network))
        (self.folder / "plan").write_text(json.dumps(plan))
        random, parts = numpy.random.default_rng(1), 2 if self.dtype.startswith("c") else 1
        with (self.folder / "data").open("wb") as data:
            for labels in network["inputs"]:
                elements = math.prod(network["size_dict"][label] for label in labels)
                numbers = random.normal(size=parts * elements)
                numbers *= elements**0.25 / numpy.linalg.norm(numbers)
                data.write(numbers.view(f"<{'c16' if parts == 2 else 'f8'}").astype(DTYPES[self.dtype]).tobytes())

    def read(self, name: str) -> Any:
        return numpy.fromfile(self.folder / name, DTYPES[self.dtype])

    def ours(self) -> Times:
        files = [f"--{name}={self.folder / name}" for name in ("net", "plan", "data", "out")]
        command = ["mpiexec", "-n", "1", "tnmpi", "--exec", "--json", "--device=cuda", f"--dtype={self.dtype}", *files]
        began = time.monotonic()
        report = json.loads(subprocess.check_output(command))
        return Times(report["compute_seconds"], report["execution_seconds"], time.monotonic() - began)

    def theirs(self, backend: str) -> Times:
        """Also checks that its result is ours."""
        command = [sys.executable, __file__, "peer", str(self.folder), self.dtype, backend, repr(time.monotonic())]
        times = Times(**json.loads(subprocess.check_output(command)))
        expected = self.read("expected")
        error = numpy.abs(self.read("out") - expected).max() / numpy.abs(expected).max()
        if not error < (1e-3 if self.dtype in ("f32", "c64") else 1e-9):
            sys.exit(f"the results differ from those of {backend} by {error:.1e}")
        print(f"  {backend:6}{times}   differs by {error:.1e}", flush=True)
        return times


def seconds(work: Callable[[], object]) -> float:
    """The least of up to ten runs in a second."""
    runs: list[float] = []
    while len(runs) < 10 and sum(runs) < 1:
        began = time.monotonic()
        work()
        runs.append(time.monotonic() - began)
    return min(runs)


def peer(case: Case, backend: str, started: float) -> None:
    library, tree, data = importlib.import_module(backend), case.tree(), case.read("data")
    upload = (lambda array: library.from_numpy(array).cuda()) if backend == "torch" else library.asarray
    download = (lambda array: array.cpu().numpy()) if backend == "torch" else library.asnumpy
    shapes = [[tree.size_dict[label] for label in labels] for labels in tree.inputs]
    pieces = numpy.split(data, numpy.cumsum([math.prod(shape) for shape in shapes]))
    download(upload(data[:1]))
    began = time.monotonic()
    arrays = [upload(piece.reshape(shape)) for piece, shape in zip(pieces, shapes, strict=False)]
    result = download(tree.contract(arrays))
    ended = time.monotonic()
    result.tofile(case.folder / "expected")
    print(json.dumps(asdict(Times(seconds(lambda: download(tree.contract(arrays))), ended - began, ended - started))))


def ours(case: Case, rounds: int) -> Times:
    times = least([case.ours() for _ in range(rounds)])
    print(f"  tnmpi {times}", flush=True)
    return times


def whole(case: Case, rounds: int) -> None:
    own, better = ours(case, rounds), least([case.theirs(backend) for backend in BACKENDS for _ in range(rounds)])
    print(
        "  lead  " + "   ".join(f"{name} {asdict(better)[name] / value:8.2f}  " for name, value in asdict(own).items())
    )


def ceilings() -> tuple[float, float]:
    """The bytes that a large copy reads and writes in a second, and the multiplications of a large product in c64."""
    torch, side = importlib.import_module("torch"), 8192
    source = torch.randn(1 << 28, dtype=torch.complex64, device="cuda")
    target, matrix = torch.empty_like(source), source[: side * side].view(side, side)
    copy = seconds(lambda: ([target.copy_(source) for _ in range(10)], torch.cuda.synchronize())) / 10
    product = seconds(lambda: (matrix @ matrix, torch.cuda.synchronize()))
    bandwidth, rate = 2 * source.nbytes / copy, side**3 / product
    print(f"  {torch.cuda.get_device_name()}: copy {bandwidth / 1e12:.2f} TB/s, CGEMM {8 * rate / 1e12:.1f} TFLOP/s")
    return bandwidth, rate


def one_slice(case: Case, rounds: int) -> None:
    tree, own = case.tree(), ours(case, rounds).warm
    case.theirs("torch")
    bandwidth, rate = ceilings()
    # Each step of the plan reads its operands and writes its result once.
    traffic = 8 * sum(tree.get_size(tensor) for step in tree.traverse() for tensor in step)
    cost, bound = tree.contraction_cost(), traffic / bandwidth
    print(f"  {cost:.3e} multiplications: {8 * cost / own / 1e12:.1f} TFLOP/s, {cost / own / rate:.2f} of CGEMM's rate")
    print(f"  {traffic / 1e9:.0f} GB step by step: a bound of {bound:.4f} s, and ours is {own / bound:.2f} of it")


def main() -> None:
    if sys.argv[1:2] == ["peer"]:
        folder, dtype, backend, started = sys.argv[2:]
        return peer(Case(Path(folder), dtype), backend, float(started))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["whole", "slice"])
    parser.add_argument("network", type=Path, help="in cotengra's JSON")
    parser.add_argument("plan", type=Path)
    parser.add_argument("--dtype", choices=DTYPES, default="f64", help="for whole")
    parser.add_argument("--rounds", type=int, default=2, help="processes of each kind, of which the best counts")
    options = parser.parse_args()
    network, plan = (json.loads(file.read_text()) for file in (options.network, options.plan))
    if options.job == "slice":
        # A slice is the network with its sliced legs cut to one value. Nothing is kept from another.
        network["size_dict"] |= dict.fromkeys(plan["sliced"], 1)
        plan["sliced"], options.dtype = [], "c64"
    print(f"{options.network.stem}, {options.dtype}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        case = Case(Path(folder), options.dtype)
        case.fill(network, plan)
        (whole if options.job == "whole" else one_slice)(case, options.rounds)


if __name__ == "__main__":
    main()
