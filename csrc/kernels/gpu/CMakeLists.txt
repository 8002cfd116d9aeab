string(TOUPPER "${MANYARCH_BACKEND}" language)
enable_language(${language})

add_library(kernels_gpu MODULE library.cu)
set_source_files_properties(library.cu PROPERTIES LANGUAGE ${language})
set_target_properties(
  kernels_gpu PROPERTIES ${language}_STANDARD 17 ${language}_VISIBILITY_PRESET hidden
)
target_include_directories(kernels_gpu PRIVATE ..)
target_link_libraries(kernels_gpu PRIVATE manyarch::portability)
if(language STREQUAL "CUDA")
  target_compile_options(kernels_gpu PRIVATE -Xcompiler=-Wall,-Wextra -Wno-deprecated-gpu-targets)
else()
  target_compile_options(kernels_gpu PRIVATE -Wall -Wextra)
endif()
# Its own copy of the runtime stays apart from PyTorch's.
target_link_options(kernels_gpu PRIVATE LINKER:--exclude-libs,ALL)
manyarch_install(TARGETS kernels_gpu DESTINATION manyarch/kernels)
