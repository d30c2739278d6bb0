# Only the headers are needed: the loader is opened on first use.
find_path(CONV_OPENCL_INCLUDE_DIR CL/cl.h DOC "The folder that holds CL/cl.h")
mark_as_advanced(CONV_OPENCL_INCLUDE_DIR)
if(NOT CONV_OPENCL_INCLUDE_DIR)
  set(conv_missing "CL/cl.h was not found; Debian has it in opencl-c-headers")
endif()
