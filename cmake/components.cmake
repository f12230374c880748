# One library for each folder of src/, and one test program for each folder of tests/.

add_library(precompiled OBJECT cmake/precompiled.cc)
target_precompile_headers(precompiled PRIVATE
  <map> <filesystem> <functional> <unordered_map> src/base/async.h src/base/json.h)

# The tests' own code is not worth optimising, and has a precompiled header of its own.
add_library(testing OBJECT cmake/precompiled.cc)
target_include_directories(testing PUBLIC tests)
# RapidCheck uses std::aligned_storage.
target_compile_options(testing PUBLIC -O0 -U_FORTIFY_SOURCE -Wno-deprecated-declarations)
target_link_libraries(testing PUBLIC gmock gtest gtest_main rapidcheck)
target_precompile_headers(testing PRIVATE <rapidcheck.h> src/base/json.h tests/support/testing.h)
set_target_properties(testing PROPERTIES EXCLUDE_FROM_ALL ON)

add_custom_target(tests)

# berth_component(NAME [DEPENDENCY...]) builds src/NAME, less its main.cc, and tests/NAME.
function(berth_component name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
  target_precompile_headers(${name} REUSE_FROM precompiled)

  file(GLOB tests CONFIGURE_DEPENDS tests/${name}/*.cc)
  if(tests)
    add_executable(${name}_test EXCLUDE_FROM_ALL ${tests})
    target_link_libraries(${name}_test PRIVATE ${name} testing)
    target_precompile_headers(${name}_test REUSE_FROM testing)
    set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${test_folder})
    add_test(NAME ${name} COMMAND ${name}_test)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT RC_PARAMS=seed=1 TIMEOUT 600)
    add_dependencies(tests ${name}_test)
  endif()
endfunction()

# berth_program(NAME COMPONENT) links src/COMPONENT/main.cc.
function(berth_program name component)
  add_executable(${name} src/${component}/main.cc)
  target_link_libraries(${name} PRIVATE ${component})
  target_precompile_headers(${name} REUSE_FROM precompiled)
  target_link_options(${name} PRIVATE -Wl,--as-needed)
endfunction()

# berth_embed(COMPONENT FOLDER) lets the component include "embedded.inc", which has a
# {"name", "text"} for each Python file of the folder.
function(berth_embed component folder)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/*.py)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  foreach(path ${files})
    cmake_path(GET path FILENAME name)
    file(READ ${path} text)
    string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${component}/embedded.inc CONTENT "@entries@" @ONLY)
  target_include_directories(${component} PRIVATE ${CMAKE_BINARY_DIR}/${component})
endfunction()
