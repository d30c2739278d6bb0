conv_library_part(conv_base
  error.c layout.c nms.c overlap.c platform_linux.c sort.c struct_size.c version.c zone.c)
