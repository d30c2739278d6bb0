find_package(Threads REQUIRED)
add_library(conv_files STATIC
  carry.c exif.c failure.c fits_header.c formats.c geotiff.c huge_pages.c image.c imagej.c input.c
  metadata.c npy.c numbers.c ome.c output.c parallel.c parts.c paths.c pnm.c rows.c samples.c stack.c
  table.c text.c xml.c)
conv_target_defaults(conv_files)
target_include_directories(conv_files PUBLIC "${PROJECT_SOURCE_DIR}/apps")
target_compile_definitions(conv_files PUBLIC _XOPEN_SOURCE=700 _FILE_OFFSET_BITS=64)
target_link_libraries(conv_files
  PUBLIC conv::conv conv_optional
  PRIVATE conv_with_bmp conv_with_exif conv_with_jpeg conv_with_png conv_with_tiff Iconv::Iconv
          conv_with_fits conv_with_webp Threads::Threads -lm)

if(CONV_HAS_BMP)
  target_sources(conv_files PRIVATE bmp.c bmp_indexed.c stb_image.c)
endif()
if(CONV_HAS_FITS)
  target_sources(conv_files PRIVATE fits_library.c fits_read.c fits_write.c isolate.c)
endif()
if(CONV_HAS_JPEG)
  target_sources(conv_files PRIVATE jpeg.c jpeg_metadata.c)
endif()
if(CONV_HAS_PNG)
  target_sources(conv_files PRIVATE png_metadata.c png_read.c png_write.c)
endif()
if(CONV_HAS_TIFF)
  target_sources(conv_files PRIVATE
    exif_tiff.c lab.c tiff_decode.c tiff_deflate.c tiff_metadata.c tiff_page.c
    tiff_predictor.c tiff_read.c tiff_stream.c tiff_write.c)
endif()
if(CONV_HAS_WEBP)
  target_sources(conv_files PRIVATE webp.c)
endif()
