# Builds what build.json describes, as setup.py does: see docs/building.md. The Python that is found, or given as
# Python_EXECUTABLE, needs Cython, setuptools, setuptools-scm and wheel.
#
#   cmake --preset release && cmake --build --preset release     # build/release/package/caffe_lite
#   ctest --preset release
#   cmake --build --preset release --target wheel                # build/release/wheel/*.whl
#   cmake --install build/release --prefix DIR                   # DIR/caffe_lite, for PYTHONPATH or a site-packages
cmake_minimum_required(VERSION 3.21)
set(CMAKE_MSVC_RUNTIME_LIBRARY MultiThreadedDLL)  # in Debug too, so that the usual Python loads it
project(caffe_lite LANGUAGES C)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)

# The options.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release or Debug" FORCE)
endif()
if(CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_CONFIGURATION_TYPES ${CMAKE_BUILD_TYPE})
endif()
set(TARGET_PYTHON "" CACHE PATH "For cross-compiling: the prefix of the other platform's Python")
set(CYTHON_DIR "${PROJECT_BINARY_DIR}/cython" CACHE PATH "The folder for Cython's C, which builds can share")
if(CMAKE_CROSSCOMPILING AND NOT TARGET_PYTHON)
  message(FATAL_ERROR "Cross-compiling needs TARGET_PYTHON, the prefix of the other platform's Python")
endif()

if(MSVC)
  set(compiler msvc)
elseif(MINGW)
  set(compiler mingw)
else()
  set(compiler gnu)
endif()
if(APPLE AND CMAKE_OSX_ARCHITECTURES)
  set(machine "${CMAKE_OSX_ARCHITECTURES}")
else()
  set(machine "${CMAKE_SYSTEM_PROCESSOR}")
endif()
string(CONCAT settings
  "BUILD_TYPE=${CMAKE_BUILD_TYPE}\nTARGET_PYTHON=${TARGET_PYTHON}\nMACHINE=${machine}\n"
  "COMPILER=${compiler}\nCOMPILER_NAME=${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}\n")
file(READ build.json description)
string(JSON count LENGTH "${description}" options)
math(EXPR last "${count} - 1")
foreach(index RANGE ${last})
  string(JSON name MEMBER "${description}" options ${index})
  string(JSON default GET "${description}" options ${name} default)
  string(JSON help GET "${description}" options ${name} help)
  set(${name} "${default}" CACHE STRING "${help}")
  string(APPEND settings "${name}=${${name}}\n")
endforeach()
file(WRITE "${PROJECT_BINARY_DIR}/settings.txt" "${settings}")

# The plan, which gives the variables in lower case below. It is made again when a file of these kinds comes or goes.
set(step "${CMAKE_COMMAND}" -E chdir "${PROJECT_SOURCE_DIR}/scripts" "${Python_EXECUTABLE}" -m building.cmake_steps)
execute_process(COMMAND ${step} configure "${PROJECT_BINARY_DIR}" RESULT_VARIABLE failed ERROR_VARIABLE complaint)
if(failed)
  message(FATAL_ERROR "${complaint}")
endif()
include("${PROJECT_BINARY_DIR}/plan.cmake")
file(GLOB_RECURSE watched CONFIGURE_DEPENDS caffe_lite/*.pyx caffe_lite/*.c tests/test_*.py)
file(GLOB planners scripts/building/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS build.json ${planners})

include(CheckCCompilerFlag)
if(simd_flags)
  check_c_compiler_flag("${simd_flags}" ALIGNS_VECTORS_SAFELY)
  if(NOT ALIGNS_VECTORS_SAFELY)
    message(FATAL_ERROR "MinGW needs binutils 2.38 or later for SIMD; update it, or set INSTRUCTION_SETS=portable")
  endif()
endif()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include_directories("${include}")
# $<1:...> keeps a generator from adding the configuration's name.
set(modules "$<1:${PROJECT_BINARY_DIR}/modules>")

# The kernels.
add_library(${kernel_library})
foreach(unit IN LISTS units)
  add_library(kernels_${unit} OBJECT ${${unit}_sources})
  target_compile_definitions(kernels_${unit} PRIVATE ${${unit}_defines})
  target_compile_options(kernels_${unit} PRIVATE ${${unit}_flags})
  if(${unit}_architectures)
    set_target_properties(kernels_${unit} PROPERTIES OSX_ARCHITECTURES "${${unit}_architectures}")
  endif()
  target_sources(${kernel_library} PRIVATE $<TARGET_OBJECTS:kernels_${unit}>)
endforeach()
set_target_properties(${kernel_library} PROPERTIES LINKER_LANGUAGE C WINDOWS_EXPORT_ALL_SYMBOLS ON)
if(MSVC)
  add_link_options(${link_flags})
  target_link_options(${kernel_library} PRIVATE ${link_flags})
else()
  link_libraries(${link_flags})
  target_link_libraries(${kernel_library} PRIVATE ${link_flags})
endif()
if(BUILD_SHARED_LIBS)
  cmake_path(GET kernel_extension PARENT_PATH folder)
  set_target_properties(${kernel_library} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY "${modules}/${folder}" RUNTIME_OUTPUT_DIRECTORY "${modules}/${folder}")
  list(APPEND binaries $<TARGET_FILE:${kernel_library}>)
  set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
  set(CMAKE_INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>")
endif()

# The extensions. Cython itself knows which are stale.
list(TRANSFORM extensions REPLACE "^(.*)pyx$" "${CYTHON_DIR}/\\1c" OUTPUT_VARIABLE translations)
add_custom_target(translate ${step} translate "${PROJECT_BINARY_DIR}" "${CYTHON_DIR}"
  BYPRODUCTS ${translations} COMMENT "Running Cython" VERBATIM)
foreach(source translation IN ZIP_LISTS extensions translations)
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET source STEM name)
  string(MAKE_C_IDENTIFIER "${folder}/${name}" module)
  add_library(${module} MODULE "${translation}")
  add_dependencies(${module} translate)
  target_include_directories(${module} SYSTEM PRIVATE "${python_include}")
  target_compile_options(${module} PRIVATE ${compile_flags})
  target_link_libraries(${module} PRIVATE ${python_library})
  target_link_options(${module} PRIVATE "$<$<PLATFORM_ID:Darwin>:LINKER:-undefined,dynamic_lookup>")
  set_target_properties(${module} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} SUFFIX "${suffix}" DEFINE_SYMBOL "" LIBRARY_OUTPUT_DIRECTORY "${modules}/${folder}"
    ARCHIVE_OUTPUT_DIRECTORY "${folder}")
  if(source STREQUAL kernel_extension)
    target_link_libraries(${module} PRIVATE ${kernel_library})
  endif()
  list(APPEND binaries $<TARGET_FILE:${module}>)
endforeach()

# The package, with the GPU kernels; and what is made of it.
add_custom_target(assemble ALL ${step} assemble "${PROJECT_BINARY_DIR}" ${binaries}
  COMMENT "Assembling the package" USES_TERMINAL VERBATIM)
add_custom_target(wheel ${step} wheel "${PROJECT_BINARY_DIR}" COMMENT "Packing the wheel" VERBATIM)
add_dependencies(wheel assemble)

install(DIRECTORY "${PROJECT_BINARY_DIR}/package/caffe_lite" DESTINATION . COMPONENT package USE_SOURCE_PERMISSIONS
  PATTERN __pycache__ EXCLUDE)
install(CODE [[message("The caffe-lite command of this installation is: python -m caffe_lite")]] COMPONENT package)
install(TARGETS ${kernel_library} DESTINATION lib COMPONENT kernels EXCLUDE_FROM_ALL)
install(DIRECTORY "${include}/" DESTINATION include/${kernel_library} COMPONENT kernels EXCLUDE_FROM_ALL
  FILES_MATCHING PATTERN "*.h" PATTERN isa EXCLUDE PATTERN simd EXCLUDE)

if(NOT CMAKE_CROSSCOMPILING)
  enable_testing()
  foreach(path IN LISTS test_paths)
    string(REGEX REPLACE "^tests/|test_|\\.py$" "" name "${path}")
    add_test(NAME ${name} WORKING_DIRECTORY "${PROJECT_BINARY_DIR}/package"
      COMMAND "${Python_EXECUTABLE}" -m pytest -q -p no:cacheprovider "${PROJECT_SOURCE_DIR}/${path}")
    # pytest gives 5 where a missing optional package has skipped every test.
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 5)
  endforeach()
endif()
