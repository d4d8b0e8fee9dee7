"""`tnslice.einsum` in one process, against NumPy."""

import os
import signal
import threading
import tracemalloc
import unittest
from typing import Any

import numpy as np
import tnslice

RANDOM = np.random.default_rng(1)


def arrays(*shapes: tuple[int, ...]) -> list[Any]:
    return [RANDOM.normal(size=shape) for shape in shapes]


class Einsum(unittest.TestCase):
    def agrees(self, *operands: Any, **options: Any) -> None:
        found, expected = tnslice.einsum(*operands, **options), np.einsum(*operands)
        self.assertEqual((np.shape(found), found.dtype.name), (np.shape(expected), expected.dtype.name), operands[0])
        np.testing.assert_allclose(found, expected, atol=1000 * np.finfo(found.dtype).eps, rtol=0)

    def test_numpys_syntax(self) -> None:
        for equation, *shapes in [
            ("ij, jk -> ki", (2, 3), (3, 4)),
            ("bj,jA", (2, 3), (3, 4)),
            ("ii", (3, 3)),
            ("iji->ij", (3, 2, 3)),
            ("i,i,i,j->", (3,), (3,), (3,), (2,)),
            (",i,", (), (2,), ()),
            ("...ij,...jk", (5, 1, 2, 3), (4, 3, 2)),
            ("i...j,j...->...i", (2, 4, 1, 3), (3, 5)),
            ("...i->i", (3,)),
            ("ij,ij->j", (1, 3), (4, 3)),
            ("ij,jk", (2, 0), (0, 3)),
            ("ij,j", (0, 2), (2,)),
        ]:
            self.agrees(equation, *arrays(*shapes))  # type: ignore[arg-type]
        a, b = arrays((5, 2, 3), (3, 4))
        self.agrees(a, [..., 9, 1], b, [1, 0])
        self.agrees(a, [0, 1, 2], b, [2, 3], [3, 0])

    def test_types_layouts_and_slices(self) -> None:
        a, b = arrays((4, 5, 6), (6, 4))
        unaligned = np.frombuffer(b"." + a.tobytes(), offset=1).reshape(a.shape)
        for left in [a.astype(">f8"), np.asfortranarray(a), a[::-1, ::2], np.broadcast_to(a[0], a.shape), unaligned]:
            self.agrees("ijk,kl->lji", left, b)
        for dtype in ["f4", "f8", "c8", "c16"]:
            self.agrees(
                "ijk,kl,lm->im", (a + 1j if "c" in dtype else a).astype(dtype), b.astype("f4"), b.T, target_size=3
            )
            self.agrees("ijk,kl", a.astype(dtype), b.astype("f4"))
        self.assertEqual(tnslice.einsum("i,i", [1, 2], [3, 4]), 11.0)
        self.assertAlmostEqual(tnslice.einsum("i,i,i", [1e200], [1e200], [1e-250]) / 1e150, 1)
        self.assertAlmostEqual(tnslice.einsum("i,i", [1e-100], [1e-100]) / 1e-200, 1)

    def test_a_result_too_small_for_its_type_is_zero(self) -> None:
        x = np.linspace(-40, 40, 200)
        left, right = (np.exp(-((x - middle) ** 2)).astype("f4") for middle in (-9, 9))
        self.assertEqual(tnslice.einsum("i,i", left, right), 0)
        self.assertEqual(tnslice.einsum("i,i", *np.array([[1e-30, 1, 0], [1e-30, 0, 1]], "f4")), 0)

    def test_a_transposed_array_is_not_copied(self) -> None:
        large = np.ones((50, 60, 70)).transpose(1, 2, 0)
        tracemalloc.start()
        self.assertEqual(tnslice.einsum("ijk->", large), large.size)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        self.assertLess(peak, large.nbytes / 10)

    def test_another_thread_runs_and_can_interrupt_an_endless_contraction(self) -> None:
        operands = [
            x for i in range(7) for x in (np.ones([4] * 6), [7 * min(i, j) + max(i, j) for j in {*range(7)} - {i}])
        ]
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with self.assertRaises(KeyboardInterrupt):
            threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
            tnslice.einsum(*operands, target_size=1, plan_time=0)

    def test_bad_arguments(self) -> None:
        a = np.ones((2, 3))
        for reason, *operands in [
            ("2 input", "ij,jk", a),
            ("2 axes, but 1", "i", a),
            ("size 2 in array 1", "ij,jk", a, a),
            ("size 1 in array 0", "ii", a[:, :1]),
            ("on no input", "ij->k", a),
            ("repeated", "ij->ii", a),
            ("needs '...'", "i...->i", a),
            ("not a letter", "i.j", a),
            ("must be finite", "i", [np.nan]),
        ]:
            self.assertRaisesRegex(ValueError, str(reason), tnslice.einsum, *operands)
        self.assertRaisesRegex(TypeError, "not float16", tnslice.einsum, "ij", a.astype("f2"))
        self.assertRaisesRegex(ValueError, "cannot be met", tnslice.einsum, "ij", a, target_size=0)
        self.assertRaisesRegex(ValueError, "'cpu' or 'cuda'", tnslice.einsum, "ij", a, device="gpu")

    def test_cuda_contracts_or_says_what_is_missing(self) -> None:
        if os.path.exists("/dev/nvidiactl"):
            self.agrees("ij,jk", *arrays((2, 3), (3, 4)), device="cuda")
        else:
            self.assertRaisesRegex(RuntimeError, "CUDA|GPU|NVIDIA", tnslice.einsum, "i", [1.0], device="cuda")


unittest.main()
