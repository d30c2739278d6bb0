# These join the library's test program.
target_sources(conv-test-library PRIVATE rank.c test_rank_bad_input.c test_rank_cases.c
                                         test_rank_medians.c test_rank_random.c)
conv_add_test(rank PROGRAM library PER_BACKEND CASES rank_)
