conv_library_part(conv_api
  backends.c choose.c context.c filters.c gaussian.c one_call.c
  plan_cache.c)
