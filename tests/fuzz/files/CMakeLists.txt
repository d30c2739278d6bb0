add_library(conv_fuzz_pictures STATIC pictures.c)
conv_target_defaults(conv_fuzz_pictures)
target_include_directories(conv_fuzz_pictures PRIVATE ..)
target_link_libraries(conv_fuzz_pictures PUBLIC conv_files -lm)

conv_add_fuzzer(table SOURCES table.c LIBRARIES conv_files CORPUS corpus/table)
foreach(format npy pnm bmp tiff)
  conv_add_fuzzer(${format} SOURCES ${format}.c LIBRARIES conv_fuzz_pictures CORPUS corpus/${format})
endforeach()
