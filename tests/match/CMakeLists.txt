# These join the library's test program.
target_sources(conv-test-library PRIVATE
  mock_scorer.c poses.c scene.c shapes.c match_config.c test_match_bad_input.c test_match_cases.c
  test_match_ccorr.c test_match_mock.c test_match_poses.c test_match_ramps.c test_match_random.c
  test_match_range.c test_match_reading.c test_match_resources.c test_match_surroundings.c
  test_match_tiles.c)
# The cases on large frames stand apart, since they take minutes under an emulator.
set(large_cases match_a_large_frame match_large_ match_makes_no_map match_templates_of_far)
list(TRANSFORM large_cases PREPEND - OUTPUT_VARIABLE without_large_cases)
conv_add_test(match PROGRAM library PER_BACKEND CASES match_ ${without_large_cases})
conv_add_test(large-match PROGRAM library PER_BACKEND CASES ${large_cases})

# Apart, so that the library's tests need no image library.
if(CONV_HAS_APPS)
  conv_add_test(match-data PER_BACKEND LIBRARIES conv_files
    SOURCES ../library/layouts.c images.c scene.c match_config.c test_match_data.c)
  target_include_directories(conv-test-match-data PRIVATE ../library)

  conv_register_test(example-find-parts unit conv-example-find-parts)
  set_tests_properties(example-find-parts PROPERTIES PASS_REGULAR_EXPRESSION
    "frame 2: ring at 140\\.0, 80\\.0 [^\n]*\nframe 2: cross at 400\\.0, 290\\.0 [^\n]*\n$")
endif()
