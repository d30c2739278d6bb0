conv_library_part(conv_match
  ccorr.c climb.c compass.c feed.c find.c guide.c lines.c maps.c matcher.c pattern.c picture.c
  pose.c pose_limits.c probe.c pyramid.c rotated.c rotation_plan.c rotation_refine.c
  rotation_search.c scoring.c shortlist.c stencil.c subpixel.c suppress.c unread.c windows.c)
