conv_library_part(conv_api
  backends.c choose.c context.c one_call.c)
