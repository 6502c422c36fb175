# Compiles the CUDA kernels into a fatbin, which csrc/cuda/device.cpp embeds.
# CMake's CUDA language is not used, because it would link the CUDA runtime.

# NVIDIA's wheels, which backend.py asks for when the machine has no compiler of its own.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import nvidia; print(';'.join(p + '/cu13/bin' for p in nvidia.__path__))"
  OUTPUT_VARIABLE wheel_folders OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(DEFINED ENV{CUDACXX})
  set(nvcc $ENV{CUDACXX})
else()
  find_program(nvcc nvcc PATHS ${wheel_folders} NO_CMAKE_SYSTEM_PATH)
endif()
if(NOT nvcc)
  message(FATAL_ERROR "nvcc was not found. Put it on PATH, name it in CUDACXX, or build for the CPU "
                      "alone with: pip install -Ccmake.define.FILMSTRIP_CUDA=OFF")
endif()

# Machine code for each family that this nvcc knows, and PTX of the oldest for all later ones.
execute_process(COMMAND ${nvcc} --list-gpu-code OUTPUT_VARIABLE known COMMAND_ERROR_IS_FATAL ANY)
set(architectures)
set(targets)
foreach(number 60 70 75 80 86 89 90 100 120)
  if(known MATCHES "sm_${number}\n")
    if(NOT targets)
      set(oldest compute_${number})
    endif()
    list(APPEND architectures sm_${number})
    list(APPEND targets -gencode arch=compute_${number},code=sm_${number})
  endif()
endforeach()
list(JOIN architectures " " architectures)

set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
add_custom_command(
  OUTPUT ${fatbin}
  COMMAND ${nvcc} -fatbin -std=c++17 ${targets} -gencode arch=${oldest},code=${oldest}
          -ccbin ${CMAKE_CXX_COMPILER} -allow-unsupported-compiler -Wno-deprecated-gpu-targets
          -Xptxas=--warn-on-spills -I${PROJECT_SOURCE_DIR}/csrc
          -o ${fatbin} ${PROJECT_SOURCE_DIR}/csrc/cuda/kernels.cu
  DEPENDS csrc/cuda/kernels.cu csrc/warp/element.h csrc/warp/picture.h csrc/warp/sampling.h
  COMMENT "Compiling the CUDA kernels for ${architectures}"
  VERBATIM)
set_source_files_properties(csrc/cuda/device.cpp PROPERTIES
  OBJECT_DEPENDS ${fatbin}
  COMPILE_DEFINITIONS "FILMSTRIP_FATBIN=\"${fatbin}\";FILMSTRIP_ARCHITECTURES=\"${architectures} ${oldest}\"")
