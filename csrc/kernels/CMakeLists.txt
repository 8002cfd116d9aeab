option(MANYARCH_KERNELS_MODULE "Build the Python module, not only the arithmetic" ON)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_package(Threads REQUIRED)

add_library(
  kernels_core STATIC
  softmax.cpp matmul.cpp matmul_few_rows.cpp matmul_panels.cpp quantize.cpp dequantize.cpp
  array.cpp block.cpp threads.cpp
)
target_include_directories(kernels_core PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(kernels_core PUBLIC manyarch::portability Threads::Threads)
if(MSVC)
  target_compile_options(
    kernels_core PUBLIC /W3 /wd4244 /wd4267 $<$<CXX_COMPILER_ID:Clang>:/clang:-ffp-contract=off>
  )
  target_compile_definitions(kernels_core PUBLIC NOMINMAX)
else()
  # The loops are vectorised and unrolled by hand: -O3 only makes the build slower.
  # Contraction is off, and -ffast-math undone, so that every variant quantizes to the same bytes.
  target_compile_options(
    kernels_core PUBLIC -Wall -Wextra -fno-fast-math -ffp-contract=off $<$<CONFIG:Release>:-O2>
  )
  set_source_files_properties(dequantize.cpp PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
endif()
if(MINGW)
  target_link_options(kernels_core PUBLIC -static) # Python brings none of MinGW's runtime DLLs.
endif()

add_executable(kernels_selfcheck EXCLUDE_FROM_ALL ../../tests/kernels/selfcheck.cpp)
target_link_libraries(kernels_selfcheck PRIVATE kernels_core)

if(MANYARCH_KERNELS_MODULE)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)
  python_add_library(
    _native MODULE USE_SABI 3.11 WITH_SOABI
    python/argument.cpp python/call.cpp python/gpu.cpp python/module.cpp python/operations.cpp
    python/result.cpp
  )
  target_link_libraries(_native PRIVATE kernels_core)
  manyarch_install(TARGETS _native DESTINATION manyarch/kernels)
endif()
