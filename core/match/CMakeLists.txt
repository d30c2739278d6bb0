conv_library_part(conv_match
  climb.c feed.c find.c guide.c lines.c maps.c matcher.c pattern.c picture.c pose.c pyramid.c
  rotation_plan.c rotation_search.c scoring.c stencil.c subpixel.c suppress.c windows.c)
conv_keep_small(
  COLD guide.c matcher.c pattern.c rotation_plan.c scoring.c
  PLAIN climb.c feed.c find.c lines.c rotation_search.c suppress.c windows.c)
