# Builds the package that build.json describes; setup.py reads the same file. The Python that is found, or given as
# Python_EXECUTABLE, needs Cython and setuptools-scm.
#
#   cmake -S . -B build/cmake && cmake --build build/cmake --parallel
#   cmake --install build/cmake --prefix DIR     # DIR/caffe_lite: put DIR on PYTHONPATH, or use a site-packages
cmake_minimum_required(VERSION 3.20)
project(caffe_lite LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

file(READ build.json BUILD)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS build.json)

# Sets `result` to the string, or the list of strings, under these keys of build.json.
function(described result)
  string(JSON value GET "${BUILD}" ${ARGN})
  string(JSON type TYPE "${BUILD}" ${ARGN})
  if(type STREQUAL "ARRAY")
    string(REGEX MATCHALL "\"[^\"]*\"" value "${value}")
    string(REPLACE "\"" "" value "${value}")
  endif()
  set(${result} "${value}" PARENT_SCOPE)
endfunction()

# Sets `result` to the files that match the globs under these keys.
function(described_files result)
  described(patterns ${ARGN})
  file(GLOB files RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS ${patterns})
  set(${result} "${files}" PARENT_SCOPE)
endfunction()

if(MSVC)
  set(dialect msvc)
else()
  set(dialect gnu)
endif()
described(include_folder include)
described(common_flags flags ${dialect})
include_directories("${include_folder}")
add_compile_options(${common_flags})

set(SANITIZE "" CACHE STRING "address (with undefined behaviour) or thread")
if(SANITIZE)
  described(sanitizer sanitizers ${SANITIZE})
  add_compile_options(${sanitizer})
  add_link_options(${sanitizer})
endif()

# The kernels: some sources once, and the others once for each instruction set of this machine.
string(TOLOWER "${CMAKE_SYSTEM_PROCESSOR}" processor)
string(JSON machine ERROR_VARIABLE only_portable GET "${BUILD}" machines "${processor}")
described(kernel_flags kernels flags ${dialect})
described_files(once_sources kernels once)
described_files(isa_sources kernels per_isa)

add_library(kernels OBJECT ${once_sources})
target_compile_options(kernels PRIVATE ${kernel_flags})
set(kernel_libraries kernels)

string(JSON isa_count LENGTH "${BUILD}" isas)
math(EXPR last_isa "${isa_count} - 1")
foreach(index RANGE ${last_isa})
  string(JSON isa MEMBER "${BUILD}" isas ${index})
  described(isa_machine isas ${isa} machine)
  if(isa_machine STREQUAL machine OR isa_machine STREQUAL "any")
    described(isa_flags isas ${isa} ${dialect})
    string(TOUPPER ${isa} macro)
    add_library(kernels_${isa} OBJECT ${isa_sources})
    target_compile_options(kernels_${isa} PRIVATE ${kernel_flags} ${isa_flags})
    target_compile_definitions(kernels_${isa} PRIVATE CL_ISA_${macro}=1)
    target_compile_definitions(kernels PRIVATE CL_HAS_${macro}=1)
    list(APPEND kernel_libraries kernels_${isa})
  endif()
endforeach()

# The extensions.
described(directives directives)
described(link_flags link ${dialect})
described(kernel_extension kernels extension)
described_files(extensions extensions)
foreach(source IN LISTS extensions)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET source STEM name)
  string(MAKE_C_IDENTIFIER "${folder}/${name}" target)
  set(translated "${PROJECT_BINARY_DIR}/${folder}/${name}.c")
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/${folder}")
  add_custom_command(
    OUTPUT "${translated}"
    COMMAND Python::Interpreter -m cython --depfile -X "${directives}" -I "${PROJECT_SOURCE_DIR}"
            -o "${translated}" "${PROJECT_SOURCE_DIR}/${source}"
    DEPENDS "${source}" build.json
    DEPFILE "${translated}.dep"
    VERBATIM)
  Python_add_library(${target} MODULE WITH_SOABI "${translated}")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY "${folder}")
  if(source STREQUAL kernel_extension)
    target_link_libraries(${target} PRIVATE ${kernel_libraries})
  endif()
  target_link_libraries(${target} PRIVATE ${link_flags})
  install(TARGETS ${target} LIBRARY DESTINATION "${folder}")
endforeach()

# The Python sources, and the version as of this configuration.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -m setuptools_scm
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  OUTPUT_VARIABLE version OUTPUT_STRIP_TRAILING_WHITESPACE
  COMMAND_ERROR_IS_FATAL ANY)
file(CONFIGURE OUTPUT _version.py CONTENT "__version__ = version = \"${version}\"\n")
install(
  DIRECTORY caffe_lite DESTINATION .
  FILES_MATCHING PATTERN "*.py" PATTERN "*.pyi" PATTERN "*.proto" PATTERN "py.typed" PATTERN "operator.h"
  PATTERN "_version.py" EXCLUDE PATTERN "__pycache__" EXCLUDE PATTERN "kernels" EXCLUDE)
install(FILES "${PROJECT_BINARY_DIR}/_version.py" DESTINATION caffe_lite)

# The GPU kernels' sources, which are compiled on first use.
install(DIRECTORY cuda/ DESTINATION caffe_lite/gpu/sources)
