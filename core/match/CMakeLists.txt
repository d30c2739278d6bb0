conv_library_part(conv_match
  array.c climb.c feed.c find.c lines.c maps.c matcher.c pattern.c picture.c scoring.c stencil.c
  suppress.c windows.c)
