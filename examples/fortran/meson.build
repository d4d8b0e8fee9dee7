project('example', 'fortran', 'c', 'cpp')

executable('pi', 'pi.f90', dependencies: dependency('mpi', language: 'fortran', method: 'config-tool'))
executable('pi_c', '../c/pi.c', dependencies: dependency('mpi', language: 'c', method: 'config-tool'))
executable('ranks', '../c/ranks.cpp', dependencies: dependency('mpi', language: 'cpp', method: 'config-tool'))
