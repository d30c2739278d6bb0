conv_library_part(conv_match
  ccorr.c find.c maps.c matcher.c measure.c nms.c scoring.c transfers.c
  refine/align.c refine/candidate.c refine/direct_search.c refine/jacobian.c refine/limits.c
  refine/subpixel.c
  search/coarse_to_fine.c search/pyramid.c search/top_peaks.c search/upright.c search/windows.c
  templates/builder.c templates/levels.c templates/rotate.c templates/sparse.c
  text/lines.c text/unread.c)
