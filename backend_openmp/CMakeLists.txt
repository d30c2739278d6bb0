conv_library_part(conv_openmp executor.c)
target_link_libraries(conv_openmp PRIVATE OpenMP::OpenMP_C)
target_link_libraries(conv PRIVATE OpenMP::OpenMP_C)
