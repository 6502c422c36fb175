# Compiles the CUDA kernels, which csrc/cuda/kernels.cpp embeds.
# CMake's CUDA language is not used, because it needs nvcc and would link the CUDA runtime.
file(GLOB kernel_sources CONFIGURE_DEPENDS csrc/cuda/kernels/* csrc/steps/*.h csrc/warp/*.h)
set(images ${CMAKE_CURRENT_BINARY_DIR}/kernel_images.inc)
add_custom_command(
  OUTPUT ${images}
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_LIST_DIR}/kernels.py ${images}
  DEPENDS ${CMAKE_CURRENT_LIST_DIR}/kernels.py ${kernel_sources} csrc/simd/target.h
  COMMENT "Compiling the CUDA kernels"
  VERBATIM)
set_source_files_properties(csrc/cuda/kernels.cpp PROPERTIES
  OBJECT_DEPENDS ${images}
  COMPILE_DEFINITIONS "FILMSTRIP_KERNEL_IMAGES=\"${images}\"")
