# These join the library's test program.
target_sources(conv-test-library PRIVATE test_resize.c)
conv_add_test(resize PROGRAM library PER_BACKEND CASES resize_)
