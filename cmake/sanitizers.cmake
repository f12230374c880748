# The trees in which the tests run under sanitizers. They are tuned to compile quickly.

if(BERTH_SANITIZER STREQUAL asan)
  set(sanitizers address,undefined)
  add_compile_options(-fsanitize=fuzzer-no-link)
elseif(BERTH_SANITIZER STREQUAL tsan)
  set(sanitizers thread)
else()
  message(FATAL_ERROR "BERTH_SANITIZER must be asan or tsan")
endif()
add_compile_options(-fsanitize=${sanitizers} -fno-sanitize-recover=all -O0 -gline-tables-only)
add_link_options(-fsanitize=${sanitizers})
# As in a release. One of Beast's assertions fails on a valid empty body that arrives in pieces.
add_compile_definitions(NDEBUG)

link_libraries(fmt)

# Only the end-to-end tests reach the API's routes and the code that puts the server together.
file(GLOB unreached CONFIGURE_DEPENDS src/api/*/*.cc
  src/server/maintenance.cc src/server/server.cc src/server/startup.cc)
list(FILTER unreached EXCLUDE REGEX "/(create_request|list_query)\\.cc$")
set_source_files_properties(${unreached} PROPERTIES HEADER_FILE_ONLY ON)

# The engine tests look for the real programs in the folder above their own.
set(test_folder .)
