# For rattler-build. It builds the checkout that holds this file.

package:
  name: rankwire
  version: 0.1.0

source:
  path: ../..

build:
  number: 0
  skip: not linux
  script:
    # mpifort remembers this command, and the build's environment will be gone.
    - export RANKWIRE_FC="$(basename "$FC")"
    - cargo xtask install --prefix "$PREFIX"
    # For the licences of the crates that were linked in.
    - cargo vendor --quiet --locked

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('fortran') }}
    - ${{ compiler('rust') }}
    - ${{ stdlib('c') }}
  run_constraints:
    # The other MPIs depend on this package, and their commands have the same names as ours.
    - mpi <0a0
  run_exports:
    - ${{ pin_subpackage('rankwire', lower_bound='x.x.x', upper_bound='x') }}

tests:
  - files:
      source:
        - examples/c/pi.c
        - examples/fortran/pi.f90
    requirements:
      run:
        - ${{ compiler('c') }}
        - ${{ compiler('fortran') }}
    script:
      - RANKWIRE_CC="$CC" mpicc examples/c/pi.c -o pi
      - test "$(mpiexec -n 4 ./pi | grep -c '^pi = 3.14159')" = 1
      - mpifort examples/fortran/pi.f90 -o pi
      - test "$(mpiexec -n 4 ./pi | grep -c '^pi = 3.14159')" = 1

about:
  summary: An implementation of MPI, written in Rust, with the standard ABI
  license: MIT OR Apache-2.0
  license_file:
    - LICENSE-APACHE
    - LICENSE-MIT
    - vendor/*/LICENSE*
