# Toolchain for arm64 with Debian's cross compiler. scripts/cross.sh makes the sysroot and passes it
# as CMAKE_SYSROOT; without one, libraries come from multiarch packages (libzstd-dev:arm64 and so on).
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_LIBRARY_ARCHITECTURE aarch64-linux-gnu)

set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
find_program(TRACEPIPE_QEMU NAMES qemu-aarch64 qemu-aarch64-static)
if(TRACEPIPE_QEMU)
  set(CMAKE_CROSSCOMPILING_EMULATOR ${TRACEPIPE_QEMU})
endif()

if(CMAKE_SYSROOT)
  foreach(kind LIBRARY INCLUDE PACKAGE)
    set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
  endforeach()
  if(TRACEPIPE_QEMU)
    list(APPEND CMAKE_CROSSCOMPILING_EMULATOR -L ${CMAKE_SYSROOT})
  endif()
endif()
