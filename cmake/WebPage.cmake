# Builds the page into the binary: index.html, with the files that it names put inside it.
set(page_folder ${PROJECT_SOURCE_DIR}/live/web/page)
set(svg_folder ${PROJECT_SOURCE_DIR}/sinks/export/svg)
file(GLOB page_sources CONFIGURE_DEPENDS ${page_folder}/* ${svg_folder}/*.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_sources})

file(READ ${page_folder}/index.html page)
foreach(source ${page_sources})
  file(RELATIVE_PATH name ${page_folder} ${source})
  file(READ ${source} content)
  string(REPLACE "<link rel=\"stylesheet\" href=\"${name}\">" "<style nonce=\"{nonce}\">\n${content}</style>"
         page "${page}")
  string(REPLACE "<script src=\"${name}\"></script>" "<script nonce=\"{nonce}\">\n${content}</script>"
         page "${page}")
endforeach()

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/embedded_page.cpp @ONLY CONTENT [[
#include "live/web/page_routes.hpp"

std::string_view tracepipe::embedded_page() { return R"embedded(@page@)embedded"; }
]])
target_sources(tracepipe_live_cold PRIVATE ${PROJECT_BINARY_DIR}/embedded_page.cpp)
set_source_files_properties(${PROJECT_BINARY_DIR}/embedded_page.cpp PROPERTIES COMPILE_OPTIONS -Wno-overlength-strings)

# Likewise the script that every flame graph of -o svg: carries.
file(READ ${svg_folder}/short_names.js short_names)
file(READ ${svg_folder}/flame_svg.js flame_script)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/flame_script.cpp @ONLY CONTENT [[
#include "sinks/export/svg/flame_script.hpp"

std::string_view tracepipe::flame_script() { return R"embedded(@short_names@@flame_script@)embedded"; }
]])
target_sources(tracepipe_sinks_cold PRIVATE ${PROJECT_BINARY_DIR}/flame_script.cpp)
