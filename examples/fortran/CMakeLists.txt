cmake_minimum_required(VERSION 3.16)
project(example Fortran)
find_package(MPI 5.0 REQUIRED COMPONENTS Fortran)
if(NOT (MPI_Fortran_HAVE_F77_HEADER AND MPI_Fortran_HAVE_F90_MODULE AND MPI_Fortran_HAVE_F08_MODULE))
    message(FATAL_ERROR "This MPI lacks one of the three Fortran bindings")
endif()

add_executable(pi pi.f90)
target_link_libraries(pi MPI::MPI_Fortran)
