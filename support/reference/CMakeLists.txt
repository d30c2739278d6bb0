# The float64 reference, for the tests and the benchmark. It takes only types from conv's headers.
add_library(conv_reference STATIC reference.c reference_match.c reference_net.c reference_pool.c
                                  reference_rank.c reference_volume.c reference_resize.c)
conv_target_defaults(conv_reference)
set_target_properties(conv_reference PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(conv_reference PUBLIC . "${PROJECT_SOURCE_DIR}/core/include")
target_compile_options(conv_reference PRIVATE -O3)
target_link_libraries(conv_reference PUBLIC -lm)
