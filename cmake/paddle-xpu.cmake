# Takes the place of the versions, URLs and download of Paddle's cmake/external/xpu.cmake. The
# lockfile's [cmake] table says what each option selects. See docs/paddle.md.
#
#   XPUSDK_LOCKFILE    default: sdk.lock.toml at the top of the source tree
#   XPUSDK_EXECUTABLE  default: xpusdk on PATH
#   XPUSDK_ARGS        more arguments for `xpusdk fetch`, such as "--override;xdnn=/path"

cmake_policy(VERSION 3.18)

find_program(XPUSDK_EXECUTABLE xpusdk)
if(NOT XPUSDK_EXECUTABLE)
  message(FATAL_ERROR "xpusdk is not on PATH: install it, or set XPUSDK_EXECUTABLE")
endif()
if(NOT THIRD_PARTY_PATH)
  message(FATAL_ERROR "set THIRD_PARTY_PATH before including paddle-xpu.cmake")
endif()
if(NOT XPUSDK_LOCKFILE)
  set(XPUSDK_LOCKFILE sdk.lock.toml)
endif()
get_filename_component(XPUSDK_LOCKFILE "${XPUSDK_LOCKFILE}" ABSOLUTE BASE_DIR "${CMAKE_SOURCE_DIR}")
get_filename_component(XPU_INSTALL_DIR "${THIRD_PARTY_PATH}/install/xpu" ABSOLUTE
                       BASE_DIR "${CMAKE_BINARY_DIR}")

# Sets the lockfile's lists of KEY=VALUE, and XPUSDK_LOCKED_<component> for the selection in ARGN.
macro(_xpusdk_read_lockfile)
  execute_process(
    COMMAND "${XPUSDK_EXECUTABLE}" cmake-options --lockfile "${XPUSDK_LOCKFILE}" ${ARGN}
    OUTPUT_VARIABLE code RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "xpusdk cannot use the lockfile with these options; its message is above")
  endif()
  cmake_language(EVAL CODE "${code}")

  # What the lockfile does not mention means what it did before lockfiles had [cmake].
  set(features "")
  set(mentioned ";${XPUSDK_DISTRO_OPTIONS};${XPUSDK_FEATURE_OPTIONS};${XPUSDK_FIXED_OPTIONS}")
  _xpusdk_add_defaults(XPUSDK_DISTRO_OPTIONS WITH_AARCH64=kylin WITH_ARM=kylin WITH_SUNWAY=deepin
                       WITH_BDCENTOS=bdcentos WITH_UBUNTU=ubuntu WITH_CENTOS=centos)
  set(features "${XPUSDK_FEATURE_OPTIONS}")
  _xpusdk_add_defaults(XPUSDK_FEATURE_OPTIONS WITH_XPU_XHPC=xhpc WITH_XPU_BKCL=bkcl WITH_XPU_XFT=xft
                       WITH_XPTI=xpti WITH_XCCL_RDMA=rdma)
  set(features "")
  _xpusdk_add_defaults(XPUSDK_FIXED_OPTIONS WITH_XPU_FFT=OFF)
  set(mentioned ";${XPUSDK_VERSION_VARIABLES}")
  _xpusdk_add_defaults(XPUSDK_VERSION_VARIABLES XPU_BASE_DATE=xre XPU_XRE_BASE_VERSION=xre
                       XPU_XHPC_BASE_DATE=xhpc XPU_XCCL_BASE_VERSION=xccl XPU_XFT_BASE_VERSION=xft
                       XPU_XPTI_BASE_VERSION=xpti)
endmacro()

macro(_xpusdk_add_defaults table)
  foreach(pair ${ARGN})
    _xpusdk_split(${pair})
    if(NOT mentioned MATCHES ";${key}=" AND NOT "${features};" MATCHES "=!?${value};")
      list(APPEND ${table} ${pair})
    endif()
  endforeach()
endmacro()

function(_xpusdk_split pair)
  string(REGEX MATCH "^([^=]*)=(.*)$" whole "${pair}")
  set(key "${CMAKE_MATCH_1}" PARENT_SCOPE)
  set(value "${CMAKE_MATCH_2}" PARENT_SCOPE)
endfunction()

function(_xpusdk_require option wanted)
  if(DEFINED ${option} AND ((${option} AND NOT wanted) OR (wanted AND NOT ${option})))
    message(FATAL_ERROR "${option} is ${${option}}, and ${XPUSDK_LOCKFILE} has an SDK only for "
                        "${option}=${wanted}. Change the option, or use another lockfile: "
                        "`xpusdk init --help` lists the presets.")
  endif()
endfunction()

function(_xpusdk_select result)
  _xpusdk_read_lockfile()
  set(flags "")
  foreach(pair IN LISTS XPUSDK_FIXED_OPTIONS)
    _xpusdk_split(${pair})
    _xpusdk_require(${key} ${value})
  endforeach()
  foreach(pair IN LISTS XPUSDK_DISTRO_OPTIONS)
    _xpusdk_split(${pair})
    if(${key})
      list(APPEND flags --distro ${value})
      break()
    endif()
  endforeach()
  foreach(pair IN LISTS XPUSDK_FEATURE_OPTIONS)
    _xpusdk_split(${pair})
    string(REGEX REPLACE "^!" "" feature "${value}")
    if(NOT feature IN_LIST XPUSDK_ALL_FEATURES)
      if(${key})
        message(STATUS "xpusdk: ${key} has no effect: the lockfile has no feature ${feature}")
      endif()
    elseif((${key} AND value STREQUAL feature) OR (NOT ${key} AND NOT value STREQUAL feature))
      list(APPEND flags --with ${feature})
    else()
      list(APPEND flags --without ${feature})
    endif()
  endforeach()
  set(${result} "${flags}" PARENT_SCOPE)
endfunction()

function(_xpusdk_fetch)
  foreach(variable XPU_BASE_URL XPU_XFT_BASE_URL)
    if(${variable})
      message(FATAL_ERROR "${variable} is set, but URLs now come from the lockfile. To download "
                          "from elsewhere, name a mirror in XPUSDK_MIRRORS; `xpusdk mirror` makes one.")
    endif()
  endforeach()
  _xpusdk_select(flags)
  _xpusdk_read_lockfile(${flags})

  if(DEFINED ENV{XPU_LIB_ROOT})
    foreach(component IN LISTS XPUSDK_ALL_COMPONENTS)
      string(TOUPPER "XPU_${component}_DIR_NAME" variable)
      if(DEFINED ENV{${variable}} AND component IN_LIST XPUSDK_USED_COMPONENTS)
        set(path "$ENV{XPU_LIB_ROOT}/$ENV{${variable}}")
        if(NOT EXISTS "${path}" AND EXISTS "${path}.tar.gz")
          string(APPEND path .tar.gz)
        endif()
        list(APPEND flags --override "${component}=${path}")
      elseif(DEFINED ENV{${variable}})
        message(STATUS "xpusdk: ${variable} has no effect: these options don't use ${component}")
      endif()
    endforeach()
    if(NOT "--override" IN_LIST flags)
      message(WARNING "XPU_LIB_ROOT has no effect: no XPU_<COMPONENT>_DIR_NAME names a part in use")
    endif()
  endif()

  foreach(pair IN LISTS XPUSDK_VERSION_VARIABLES)
    _xpusdk_split(${pair})
    set(locked "${XPUSDK_LOCKED_${value}}")
    if(DEFINED ${key} AND NOT key IN_LIST _xpusdk_versions_set AND NOT ${key} STREQUAL locked)
      message(FATAL_ERROR "${key} is ${${key}}, and the lockfile pins ${value} ${locked}. Run "
                          "`xpusdk bump ${value}=${${key}}`, or configure with -U${key}.")
    endif()
  endforeach()

  execute_process(COMMAND "${XPUSDK_EXECUTABLE}" fetch --lockfile "${XPUSDK_LOCKFILE}"
                          --out "${XPU_INSTALL_DIR}" ${flags} ${XPUSDK_ARGS}
                  RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "xpusdk fetch failed (${status}); its message is above")
  endif()

  include("${XPU_INSTALL_DIR}/cmake/xpusdk-config.cmake")
  if(xpusdk_NOT_FOUND_MESSAGE)
    message(FATAL_ERROR "${xpusdk_NOT_FOUND_MESSAGE}")
  endif()
  if(NOT ";${XPUSDK_FEATURE_OPTIONS};${XPUSDK_FIXED_OPTIONS}" MATCHES ";WITH_XPU_XRE5=")
    set(is_xre5 OFF)
    if("PADDLE_WITH_XPU_XRE5" IN_LIST XPUSDK_DEFINITIONS)
      set(is_xre5 ON)
    endif()
    _xpusdk_require(WITH_XPU_XRE5 ${is_xre5})
  endif()
  set(names "")
  foreach(pair IN LISTS XPUSDK_VERSION_VARIABLES)
    _xpusdk_split(${pair})
    string(MAKE_C_IDENTIFIER "XPUSDK_${value}_VERSION" fetched)
    string(TOUPPER ${fetched} fetched)
    if(DEFINED ${fetched})
      set(${key} "${${fetched}}" PARENT_SCOPE)
    else()
      set(${key} "${XPUSDK_LOCKED_${value}}" PARENT_SCOPE)
    endif()
    list(APPEND names ${key})
  endforeach()
  set(_xpusdk_versions_set "${names}" PARENT_SCOPE)
endfunction()

# setup.py takes the headers from where the download used to be unpacked.
function(_xpusdk_link_download_folder)
  get_filename_component(folder "${XPU_INSTALL_DIR}/../../xpu/src/extern_xpu" ABSOLUTE)
  if(EXISTS "${folder}/xpu" AND NOT IS_SYMLINK "${folder}/xpu")
    message(FATAL_ERROR "${folder}/xpu is left from Paddle's own download, and setup.py would ship "
                        "its headers. Remove it.")
  endif()
  file(MAKE_DIRECTORY "${folder}")
  file(CREATE_LINK ../../../install/xpu "${folder}/xpu" SYMBOLIC)
endfunction()

_xpusdk_fetch()
_xpusdk_link_download_folder()
include("${XPU_INSTALL_DIR}/cmake/xpusdk-config.cmake")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             "${XPUSDK_LOCKFILE}" "${XPU_INSTALL_DIR}/.xpusdk/stamp")

# Paddle's file sets these too, and may set more. They are here for a project that relies on them.
set(XPU_INC_DIR "${XPU_INSTALL_DIR}/include")
set(XPU_LIB_DIR "${XPU_INSTALL_DIR}/lib")
set(XPU_API_LIB_NAME libxpuapi.so)
set(XPU_RT_LIB_NAME libxpurt.so)
set(XPU_BKCL_LIB_NAME libbkcl.so)
set(XPU_XFT_LIB_NAME libxft.so)
set(XPU_XPTI_LIB_NAME libxpti.so)
set(XPU_XBLAS_LIB_NAME libxpu_blas.so)
set(XPU_XFA_LIB_NAME libxpu_flash_attention.so)
foreach(_xpu_name API RT BKCL XFT XPTI XBLAS XFA)
  set(_xpu_file "${XPU_LIB_DIR}/${XPU_${_xpu_name}_LIB_NAME}")
  # Paddle links the optional ones whenever their variables are set.
  if(NOT _xpu_name MATCHES "BKCL|XFT|XPTI" OR _xpu_file IN_LIST XPUSDK_LIBRARIES)
    set(XPU_${_xpu_name}_LIB "${_xpu_file}")
  endif()
endforeach()

# Paddle's targets name this one as a dependency.
set(XPU_PROJECT extern_xpu)
if(NOT TARGET extern_xpu)
  add_custom_target(extern_xpu)
endif()
