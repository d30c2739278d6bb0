conv_add_kernels(scalar)

# With one lane, gcc copies the loops of missing data for each combination of their tests: 110 KB.
set(missing core/kernels/filter/missing.c)
set_source_files_properties("${PROJECT_SOURCE_DIR}/${missing}"
                            "${CMAKE_CURRENT_BINARY_DIR}/f64/${missing}"
  PROPERTIES COMPILE_OPTIONS "$<$<C_COMPILER_ID:GNU>:-fno-unswitch-loops>")
