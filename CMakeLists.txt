cmake_minimum_required(VERSION 3.20)
project(filmstrip LANGUAGES CXX)

include(CMakeDependentOption)
cmake_dependent_option(FILMSTRIP_CUDA "Embed the CUDA kernels" ON "NOT APPLE" OFF)
set(FILMSTRIP_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS csrc/*.cpp)
pybind11_add_module(_core NO_EXTRAS ${sources})
target_include_directories(_core PRIVATE csrc)
target_compile_options(_core PRIVATE -Wall -Wextra -fno-math-errno)
target_link_libraries(_core PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# Most of the time to compile a binding goes on pybind11's headers, so they are compiled as one.
file(GLOB bindings CONFIGURE_DEPENDS csrc/bindings/*.cpp)
set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(${bindings} PROPERTIES UNITY_GROUP bindings)

# For x86, GCC builds each constant vector anew from an integer, even in a loop that is short of
# registers. This makes it load them, and the decoder's AVX2 form a tenth faster.
include(CheckCXXCompilerFlag)
set(load_constants -mtune-ctrl=^inter_unit_moves_to_vec)
check_cxx_compiler_flag(${load_constants} CAN_LOAD_CONSTANTS)
if(CAN_LOAD_CONSTANTS)
  set_source_files_properties(csrc/hevc/decode/avx2.cpp csrc/hevc/decode/narrow.cpp
                              PROPERTIES COMPILE_OPTIONS ${load_constants})
endif()

# -O3 would unroll the encoder's loops, which doubles its time to compile and gains nothing.
file(GLOB encoder CONFIGURE_DEPENDS csrc/hevc/encode/*.cpp)
set_source_files_properties(${encoder} PROPERTIES COMPILE_OPTIONS "-O2;-ftree-vectorize")

if(FILMSTRIP_SANITIZE)
  target_compile_options(_core PRIVATE -fsanitize=${FILMSTRIP_SANITIZE} -fno-sanitize-recover=all -g -O1)
  target_link_options(_core PRIVATE -fsanitize=${FILMSTRIP_SANITIZE})
endif()

if(FILMSTRIP_CUDA)
  include(packaging/kernels.cmake)
endif()

install(TARGETS _core LIBRARY DESTINATION filmstrip COMPONENT python)
