# Builds ROCr and HIP 6.4 with rocprofiler-register, as AMD does. src/registered.rs runs it.
# Left out: tests, OpenCL, hiprtc, HIP's embedded headers, and ROCr's image extension.
#
# The working folder holds the sources in rocr/ and hip/.
#   OUT      the folder for the two libraries, which has rocprofiler-register already
#   HEADERS  the headers of the libraries that they use
#   DEBIAN   /usr of Debian's ROCm 6.4

SYSTEM := $(DEBIAN)/lib/x86_64-linux-gnu
CXX := clang++-22 -O1 -DNDEBUG -fPIC -w -fno-strict-aliasing -idirafter $(HEADERS) -I$(HEADERS)/libdrm
LINK := clang++-22 -shared -fuse-ld=lld -L$(OUT) -Wl,--undefined-version,--disable-new-dtags,-rpath,'$$ORIGIN'

all: $(OUT)/libhsa-runtime64.so.1 $(OUT)/libamdhip64.so.6

# The files that match $1 in the CMake files $2.
listed = $(shell grep -ohE '$1' $2 | sort -u)
# A precompiled header halves the time. The few files that clash with it are compiled without.
compile = $(CXX) $1 -include-pch $2.pch -c $< -o $@ 2>/dev/null || $(CXX) $1 -c $< -o $@
precompile = printf '\#include "%s"\n' $2 >$@.h && $(CXX) $1 -fpch-instantiate-templates -x c++-header $@.h -o $@

# ROCr

R := rocr/runtime/hsa-runtime
ROCR_FLAGS := -std=c++17 -fno-rtti -fvisibility=hidden -fno-math-errno -fno-threadsafe-statics \
  -fmerge-all-constants -fms-extensions -mmwaitx -DLITTLEENDIAN_CPU=1 -D__linux__ -DHSA_EXPORT=1 \
  -DHSA_EXPORT_FINALIZER=1 -DHSA_EXPORT_IMAGES=1 -DHSA_DEPRECATED= -DROCR_BUILD_ID=1.15.0 \
  -DHAVE_MEMFD_CREATE -DHAVE_PTHREAD_ATTR_SETAFFINITY_NP -DHAVE_PTHREAD_RWLOCKATTR_SETKIND_NP \
  -DHSA_PC_SAMPLING_SUPPORT -DHSA_ROCPROFILER_REGISTER=1 \
  -DHSA_VERSION_MAJOR=1 -DHSA_VERSION_MINOR=15 -DHSA_VERSION_PATCH=0 \
  -I. -I$R -I$R/inc -I$R/libamdhsacode -Irocr/libhsakmt/include
thunk := $(wildcard rocr/libhsakmt/src/*.c)
rocr := $(wildcard $(addprefix $R/,$(call listed,\b(core|loader|libamdhsacode|pcs)/[a-z_/]+\.cpp,$R/CMakeLists.txt)))

# ROCr embeds small GPU programs. This prints the array $1 for the chip $2 from the source $3.
shader = clang-22 -x assembler -target amdgcn-amd-amdhsa -mcpu=gfx$2 -c $R/core/runtime/$3 -o $1.o \
  && llvm-objcopy-22 --dump-section=.text=$1 $1.o && xxd -i $1
# The same for each SUFFIX:CHIP of $2. LLVM 22 no longer knows gfx940 and gfx941.
shaders = $(foreach pair,$2,$(call shader,$1$(word 1,$(subst :, ,$(pair))),$(word 2,$(subst :, ,$(pair))),$3) &&) true
TRAP_CHIPS := 9:900 940:942 941:942 942:942 950:950 1010:1010 10:1030 11:1100
BLIT_CHIPS := 9:900 940:942 1010:1010 10:1030 11:1100 12:1200

amd_trap_handler_v2.h:
	(echo 'namespace rocr::AMD {' \
	  && $(call shaders,kCodeTrapHandlerV2_,$(TRAP_CHIPS),trap_handler/trap_handler.s) \
	  && $(call shaders,kCodeTrapHandlerV2_,12:1200,trap_handler/trap_handler_gfx12.s) \
	  && echo '}') >$@
amd_blit_shaders_v2.h:
	(echo 'namespace rocr::AMD {' \
	  && $(call shaders,kCodeCopyAligned,$(BLIT_CHIPS),blit_shaders/blit_copyAligned.s) \
	  && $(call shaders,kCodeCopyMisaligned,$(BLIT_CHIPS),blit_shaders/blit_copyMisaligned.s) \
	  && $(call shaders,kCodeFill,$(BLIT_CHIPS),blit_shaders/blit_fill.s) \
	  && echo '}') >$@
rocr.pch: amd_trap_handler_v2.h amd_blit_shaders_v2.h
	$(call precompile,$(ROCR_FLAGS),core/inc/runtime.h core/inc/amd_gpu_agent.h core/inc/amd_memory_region.h)
$(thunk:=.o): %.o: %
	$(CXX) -x c -std=gnu99 -fvisibility=hidden -Irocr/libhsakmt/include -Irocr/libhsakmt/src -c $< -o $@
$(rocr:=.o): %.o: % rocr.pch
	$(call compile,$(ROCR_FLAGS),rocr)
$(OUT)/libhsa-runtime64.so.1: $(thunk:=.o) $(rocr:=.o)
	$(LINK) -Wl,-soname,$(@F),--version-script=$R/hsacore.so.def $R/hsacore.so.link $^ -lrocprofiler-register \
	  $(addprefix $(SYSTEM)/lib,elf.so.1 drm.so.2 drm_amdgpu.so.1 numa.so.1) -o $@

# HIP

C := hip/rocclr
CL := hip/opencl/khronos/headers/opencl2.2
CLR_FLAGS := -std=c++17 -DATI_OS_LINUX -DLITTLEENDIAN_CPU -DHAVE_CL2_HPP -DOPENCL_MAJOR=2 -DOPENCL_MINOR=1 \
  -DOPENCL_C_MAJOR=2 -DOPENCL_C_MINOR=0 -DCL_TARGET_OPENCL_VERSION=220 \
  $(foreach version,1_0 1_1 1_2 2_0,-DCL_USE_DEPRECATED_OPENCL_$(version)_APIS) -DWITH_HSA_DEVICE \
  -DROCCLR_SUPPORT_NUMA_POLICY -DWITH_LIGHTNING_COMPILER -DUSE_COMGR_LIBRARY -DCOMGR_DYN_DLL \
  -DHIP_MAJOR_VERSION=6 -DHIP_MINOR_VERSION=4 -Ihip \
  $(addprefix -I$C/,. compiler/lib compiler/lib/include compiler/lib/backends/common device elf include) \
  -I$(CL)/CL -I$(CL) -I$(CL)/.. -I$(CL)/../.. -Ihip/opencl -Ihip/opencl/amdocl \
  -idirafter $(DEBIAN)/include -idirafter $(DEBIAN)/include/hsa
HIP_FLAGS := $(CLR_FLAGS) -D__HIP_PLATFORM_AMD__ -DUSE_PROF_API=1 -DHIP_ROCPROFILER_REGISTER=1 \
  -DHIP_ROCP_REG_VERSION_MAJOR=6 -DHIP_ROCP_REG_VERSION_MINOR=4 -DHIP_ROCP_REG_VERSION_PATCH=0 \
  -Ihip/hipamd/include -Ihip/hipamd/src
clr := $(addprefix $C/,$(filter-out %d3d9.cpp %d3d10.cpp %d3d11.cpp %win32.cpp,\
  $(call listed,(compiler|device|elf|os|platform|thread|utils)/[a-z0-9_/]+\.cpp,$C/cmake/ROCclr.cmake $C/cmake/ROCclrHSA.cmake)))
hip := $(filter-out %/hip_runtime.cpp,\
  $(wildcard $(addprefix hip/hipamd/src/,$(call listed,[a-z_]+\.cpp,hip/hipamd/src/CMakeLists.txt))))

clr.pch:
	$(call precompile,$(CLR_FLAGS),top.hpp device/device.hpp platform/command.hpp platform/commandqueue.hpp platform/program.hpp)
hip.pch:
	$(call precompile,$(HIP_FLAGS),hip/hip_runtime.h hip_internal.hpp)
$(clr:=.o): %.o: % clr.pch
	$(call compile,$(CLR_FLAGS),clr)
$(hip:=.o): %.o: % hip.pch
	$(call compile,$(HIP_FLAGS),hip)
$(OUT)/libamdhip64.so.6: $(clr:=.o) $(hip:=.o) $(OUT)/libhsa-runtime64.so.1
	$(LINK) -Wl,-soname,$(@F),--version-script=hip/hipamd/src/hip_hcc.map.in $^ -lrocprofiler-register \
	  $(SYSTEM)/libnuma.so.1 -o $@
