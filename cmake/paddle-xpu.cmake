# Takes the place of the download part of Paddle's cmake/external/xpu.cmake: see docs/paddle.md.
#
#   XPUSDK_LOCKFILE    default: sdk.lock.toml at the top of the source tree
#   XPUSDK_EXECUTABLE  default: xpusdk on PATH
#   XPUSDK_ARGS        more arguments for `xpusdk fetch`, such as "--override;xdnn=/path"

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

function(_xpusdk_fetch)
  set(flags "")
  # In Paddle's order of precedence. With none of them, the lockfile's default is used.
  set(options WITH_AARCH64 WITH_SUNWAY WITH_BDCENTOS WITH_UBUNTU WITH_CENTOS)
  set(distros kylin deepin bdcentos ubuntu centos)
  foreach(option distro IN ZIP_LISTS options distros)
    if(${option})
      list(APPEND flags --distro ${distro})
      break()
    endif()
  endforeach()

  # Not every lockfile has every feature: with XRE 5, XHPC is always on.
  execute_process(COMMAND "${XPUSDK_EXECUTABLE}" lock --check --json --lockfile "${XPUSDK_LOCKFILE}"
                  OUTPUT_VARIABLE report ERROR_QUIET)
  string(REGEX MATCH "\"features\": \\[[^]]*\\]" declared "${report}")
  set(options WITH_XPU_XHPC WITH_XPU_BKCL WITH_XPU_XFT WITH_XPTI WITH_XCCL_RDMA)
  set(features xhpc bkcl xft xpti rdma)
  foreach(option feature IN ZIP_LISTS options features)
    if(NOT declared MATCHES "\"${feature}\"")
      if(${option})
        message(STATUS "xpusdk: ${option} has no effect: the lockfile has no feature ${feature}")
      endif()
    elseif(${option})
      list(APPEND flags --with ${feature})
    else()
      list(APPEND flags --without ${feature})
    endif()
  endforeach()

  execute_process(COMMAND "${XPUSDK_EXECUTABLE}" fetch --lockfile "${XPUSDK_LOCKFILE}"
                          --out "${XPU_INSTALL_DIR}" ${flags} ${XPUSDK_ARGS}
                  RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "xpusdk fetch failed (${status}); its message is above")
  endif()
endfunction()

_xpusdk_fetch()
include("${XPU_INSTALL_DIR}/cmake/xpusdk-config.cmake")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             "${XPUSDK_LOCKFILE}" "${XPU_INSTALL_DIR}/.xpusdk/stamp")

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
  set(XPU_${_xpu_name}_LIB "${XPU_LIB_DIR}/${XPU_${_xpu_name}_LIB_NAME}")
endforeach()
set(XPU_BASE_DATE "${XPUSDK_XRE_VERSION}")
set(XPU_XHPC_BASE_DATE "${XPUSDK_XHPC_VERSION}")
set(XPU_XCCL_BASE_VERSION "${XPUSDK_XCCL_VERSION}")

# Paddle's targets name this one as a dependency.
set(XPU_PROJECT extern_xpu)
if(NOT TARGET extern_xpu)
  add_custom_target(extern_xpu)
endif()
