"""Gives tasks to workers. `python pool.py` spawns them; `mpiexec -n 4 python -m mpi4py.futures pool.py` has three."""

from mpi4py.futures import MPIPoolExecutor


def square(number: int) -> int:
    return number * number


if __name__ == "__main__":
    with MPIPoolExecutor(max_workers=2) as pool:
        print(f"sum = {sum(pool.map(square, range(10)))}; workers: {pool.num_workers}")
