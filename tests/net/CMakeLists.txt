# These join the library's test program.
target_sources(conv-test-library PRIVATE random_net.c run.c sketch.c test_net_random.c)
conv_add_test(net PROGRAM library PER_BACKEND CASES net_)
