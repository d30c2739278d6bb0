# These join the library's test program.
target_sources(conv-test-library PRIVATE
  scene.c way.c test_match_cases.c test_match_random.c test_match_tiles.c)
conv_add_test(match PROGRAM library PER_BACKEND CASES match_)
