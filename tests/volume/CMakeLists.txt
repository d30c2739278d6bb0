# These join the library's test program.
target_sources(conv-test-library PRIVATE volume.c test_volume_cases.c test_volume_random.c)
conv_add_test(volume PROGRAM library PER_BACKEND CASES volume_)
