cmake_minimum_required(VERSION 4.4)
set(CMAKE_TOOLCHAIN_FILE ${CMAKE_CURRENT_LIST_DIR}/cmake/toolchain.cmake)
project(berth VERSION 0.5.2 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_COMPILER_LAUNCHER
    env CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ccache)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_LINKER_TYPE MOLD)
# Most of the time goes on the libraries' templates, so each is compiled once for a whole folder.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

add_compile_options(
  -Wall -Wextra -Werror -Wno-missing-field-initializers -fPIE -ffunction-sections -fdata-sections
  -fstack-protector-strong -fstack-clash-protection "SHELL:-Xclang -fno-pch-timestamp")
add_compile_definitions(
  _GLIBCXX_ASSERTIONS BOOST_ASIO_SEPARATE_COMPILATION BOOST_ASIO_NO_DEPRECATED
  BOOST_BEAST_SEPARATE_COMPILATION)
add_link_options(-Wl,--gc-sections,-z,relro,-z,now)
include_directories(src)

set(BERTH_SANITIZER "" CACHE STRING "Build only the tests, under a sanitizer: asan or tsan")
if(BERTH_SANITIZER)
  include(cmake/sanitizers.cmake)
else()
  add_compile_definitions(_FORTIFY_SOURCE=2 FMT_HEADER_ONLY)
  # The hosts that install the package have an older one. So no shared library may be in C++.
  add_link_options(-static-libstdc++ -static-libgcc)
  set(test_folder tests)
endif()

# Static, because berth-guest must run in any image.
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS json url)
find_library(ZLIB_STATIC libz.a REQUIRED)
find_library(ARCHIVE_STATIC libarchive.a REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBNL REQUIRED IMPORTED_TARGET libnl-route-3.0)
# Clang 22 rejects the way in which fmt 10, Debian 13's, checks format strings as it compiles.
pkg_check_modules(FMT REQUIRED fmt)
if(FMT_VERSION MATCHES "^10\\.")
  add_compile_definitions(FMT_CONSTEVAL=)
endif()

enable_testing()
include(cmake/components.cmake)

berth_component(base Boost::json)
berth_component(http base Boost::url ${ZLIB_STATIC})
berth_component(wire base)
berth_component(guest http wire ${ARCHIVE_STATIC} ${ZLIB_STATIC})
berth_component(slot base)
berth_component(helper slot wire PkgConfig::LIBNL nftables)
berth_component(engine http slot wire)
berth_component(crypto base OpenSSL::Crypto)
berth_component(records crypto SQLiteCpp sqlite3)
berth_component(tls http OpenSSL::SSL)
berth_component(policy wire)
berth_component(secrets policy records tls)
berth_component(egress secrets resolv)
berth_component(artifacts egress engine zstd)
berth_component(launch artifacts)
berth_component(sandbox egress launch)
berth_component(templates sandbox)
berth_component(builder templates)
berth_embed(builder templates/imager)
berth_component(fleet templates)
berth_component(cluster fleet)
berth_component(ingress cluster)
berth_component(operations fleet)
berth_component(api builder cluster operations)
berth_component(server api ingress seccomp)
berth_component(cli guest server)
berth_embed(cli selftest)

berth_program(berth cli)
set_source_files_properties(src/cli/main.cc src/cli/mcp.cc PROPERTIES
  COMPILE_DEFINITIONS BERTH_VERSION="${PROJECT_VERSION}")
berth_program(berth-helper helper)
berth_program(berth-guest guest)
target_link_options(berth-guest PRIVATE -static)

# It links only under asan. Every tree has it, so that the linters find it in the compile database.
file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/*.cc)
# Not all of cli, which needs the server.
foreach(name command config dockerfile output)
  list(APPEND fuzz_sources src/cli/${name}.cc)
endforeach()
add_executable(fuzz EXCLUDE_FROM_ALL ${fuzz_sources})
target_link_libraries(fuzz PRIVATE api guest helper ingress)
target_precompile_headers(fuzz REUSE_FROM precompiled)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
