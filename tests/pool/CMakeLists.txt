# These join the library's test program.
target_sources(conv-test-library PRIVATE pooling.c test_pool_bad_input.c test_pool_cases.c
                                         test_pool_random.c test_transposed.c)
target_include_directories(conv-test-library PRIVATE ../memory)
conv_add_test(pool PROGRAM library PER_BACKEND CASES pool_)
conv_add_test(transposed PROGRAM library PER_BACKEND CASES transposed_)
