conv_library_part(conv_openmp executor.c)
target_link_libraries(conv_openmp PRIVATE OpenMP::OpenMP_C)

# Users of the static library need the runtime that it was compiled for, whichever language and
# compiler they have. Every compiler finds gcc's by name.
set(runtime ${OpenMP_C_LIBRARIES})
list(TRANSFORM runtime REPLACE "^.*/lib(gomp|pthread)\\.(so|a)$" "-l\\1")
conv_library_needs(LINK ${runtime} FLAGS ${runtime})
