add_library(conv_fuzz_images STATIC image_checks.c)
conv_target_defaults(conv_fuzz_images)
target_include_directories(conv_fuzz_images PRIVATE ..)
target_link_libraries(conv_fuzz_images PUBLIC conv_files -lm)

conv_add_fuzzer(table SOURCES table.c LIBRARIES conv_files CORPUS corpus/table)
foreach(format npy pnm bmp tiff)
  conv_add_fuzzer(${format} SOURCES ${format}.c LIBRARIES conv_fuzz_images CORPUS corpus/${format})
endforeach()
conv_add_fuzzer(metadata SOURCES metadata.c LIBRARIES conv_fuzz_images CORPUS corpus/metadata)
conv_add_fuzzer(rows SOURCES rows.c LIBRARIES conv_fuzz_images conv_with_png conv_with_tiff
                CORPUS corpus/rows)
