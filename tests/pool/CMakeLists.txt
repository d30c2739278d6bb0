# These join the library's test program.
target_sources(conv-test-library PRIVATE pooling.c test_missing.c test_pool_bad_input.c
                                         test_pool_cases.c test_pool_random.c test_transposed.c)
target_include_directories(conv-test-library PRIVATE ../memory)
conv_add_test(missing PROGRAM library PER_BACKEND CASES missing_)
conv_add_test(pool PROGRAM library PER_BACKEND CASES pool_)
conv_add_test(transposed PROGRAM library PER_BACKEND CASES transposed_)

if(CONV_HAS_APPS)
  conv_register_test(example-stream-frames unit conv-example-stream-frames)
  set(examples example-stream-frames)
  if(CONV_HAS_CUDA)
    conv_register_test(example-stream-frames.cuda gpu conv-example-stream-frames cuda)
    set_tests_properties(example-stream-frames.cuda PROPERTIES SKIP_REGULAR_EXPRESSION "no context")
    list(APPEND examples example-stream-frames.cuda)
  endif()
  set_tests_properties(${examples} PROPERTIES PASS_REGULAR_EXPRESSION "^0 10 20 30 40 50 60 70 by")
endif()
