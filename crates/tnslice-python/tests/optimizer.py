"""`tnslice.Optimizer` in quimb, cotengra and opt_einsum, against their own results."""

import cotengra
import numpy as np
import opt_einsum
import quimb.tensor
import tnslice

inputs, output, shapes, sizes = cotengra.utils.rand_equation(12, 3, n_out=2, n_hyper_in=1, seed=1)
equation = cotengra.utils.inputs_output_to_eq(inputs, output)
random = np.random.default_rng(1)
arrays = [random.normal(size=shape) for shape in shapes]
expected = opt_einsum.contract(equation, *arrays)
sliced = tnslice.Optimizer(target_size=12)
np.testing.assert_allclose(opt_einsum.contract(equation, *arrays, optimize=tnslice.Optimizer()), expected)
np.testing.assert_allclose(cotengra.einsum(equation, *arrays, optimize=sliced), expected)
np.testing.assert_allclose(tnslice.einsum(equation, *arrays), expected)
tree = cotengra.array_contract_tree(inputs, output, sizes, optimize=sliced)
assert tree.nslices > 1 and tree.max_size() <= 12

circuit = quimb.tensor.Circuit(8)
for layer in range(8):
    for qubit in range(8):
        circuit.u3(*random.normal(size=3), qubit)
    for qubit in range(layer % 2, 8, 2):
        circuit.cz(qubit, (qubit + 3) % 8)
state = circuit.to_dense(optimize="greedy")
for optimizer in [tnslice.Optimizer(), tnslice.Optimizer(min_slices=4)]:
    np.testing.assert_allclose(circuit.amplitude("01100101", optimize=optimizer), state[0b01100101, 0])
assert circuit.amplitude_rehearse("01100101", optimize=optimizer)["tree"].nslices >= 4
