# One program holds all these tests, since each program links all the GPU code.
conv_add_test(library PER_BACKEND CASES -api_ -cuda_ -huge_ -large_ -match_ -memory_ -mock_ -random_
                                        -net_ -opencl_ -pool_ -transposed_ -faults_ -limits_
                                        -executor_ -missing_ -rank_ -volume_ -wide_
  SOURCES expected.c generate.c hard_data.c layouts.c counting_allocator.c problem.c run_config.c
          test_api.c test_bad_input.c test_cases.c test_everyday.c test_fft.c test_integer.c
          test_large.c test_precision.c test_process.c test_random.c
          test_resources.c test_sums.c test_threads.c test_wide.c test_winograd.c)
conv_add_test(random PROGRAM library PER_BACKEND CASES random_)
conv_add_test(wide PROGRAM library PER_BACKEND CASES wide_)
conv_add_test(large PROGRAM library PER_BACKEND CASES large_)
conv_add_test(huge PROGRAM library PER_BACKEND CASES huge_ LABELS slow)
conv_add_test(api PROGRAM library CASES api_)

# Only to call conv from inside a parallel loop.
if(CONV_HAS_OPENMP)
  target_link_libraries(conv-test-library PRIVATE OpenMP::OpenMP_C)
endif()

if(CONV_HAS_OPENCL)
  set_property(TEST large.opencl APPEND PROPERTY LABELS slow) # Minutes, on a CPU device.
endif()
