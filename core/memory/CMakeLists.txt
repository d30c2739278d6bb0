conv_library_part(conv_memory scratch.c staging.c stream.c)
