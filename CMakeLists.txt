cmake_minimum_required(VERSION 3.20)
project(filmstrip LANGUAGES CXX)

option(FILMSTRIP_CUDA "Embed the CUDA kernels" ON)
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

if(FILMSTRIP_SANITIZE)
  target_compile_options(_core PRIVATE -fsanitize=${FILMSTRIP_SANITIZE} -fno-sanitize-recover=all -g -O1)
  target_link_options(_core PRIVATE -fsanitize=${FILMSTRIP_SANITIZE})
endif()

if(FILMSTRIP_CUDA)
  include(packaging/kernels.cmake)
endif()

install(TARGETS _core LIBRARY DESTINATION filmstrip COMPONENT python)
