# Builds a folder with a stand-in driver and a stand-in compiler; scripts/gpu_emulate.sh runs it on a copy.
SHARED = g++ -std=c++17 -O2 -Wall -Wextra -fPIC -shared -pthread
DRIVER = -L. -lcard -Wl,-rpath,'$$ORIGIN/..'
NVIDIA = $(SHARED) -isystem $(TOOLKIT)/include -Wl,-soname,$(@F) -o $@
LIBRARIES = cuda.d/libnvrtc.so.13 cuda.d/libcublasLt.so.13

.PHONY: cuda hip
cuda: cuda.d/libcuda.so.1
hip: hip.d/libamdhip64.so hip.d/hipcc

libcard.so: card.cpp threads.cpp card.h include/running.h
	$(SHARED) -fcf-protection=none -U_FORTIFY_SOURCE card.cpp threads.cpp -Wl,-soname,$@ -ldl -o $@

# The calls that PyCUDA imports and the stand-in lacks return CUDA_ERROR_NOT_SUPPORTED.
# The driver brings the libraries with it: one that is loaded already is preferred to NVIDIA's wheel.
cuda.d/libcuda.so.1: cuda.cpp libcard.so $(LIBRARIES)
	nm -D -u $(PYCUDA)/pycuda/_driver*.so | sed -n 's/.* \(cu[A-Z].*\)/extern "C" __attribute__((weak)) int \1() { return 801; }/p' >rest.cpp
	$(NVIDIA) cuda.cpp rest.cpp $(DRIVER) -Wl,--no-as-needed $(LIBRARIES)

cuda.d/libnvrtc.so.13: nvrtc.cpp cuda.d/nvrtc
	$(NVIDIA) nvrtc.cpp -DCOMPILER='"$(CURDIR)/cuda.d/nvrtc"' -DDIGEST=0x$$(cuda.d/nvrtc --version | sha256sum | cut -c1-7)

cuda.d/libcublasLt.so.13: cublas.cpp libcard.so cuda.d/nvrtc
	$(NVIDIA) cublas.cpp $(DRIVER)

hip.d/libamdhip64.so: hip.cpp libcard.so
	mkdir -p $(@D)
	$(SHARED) hip.cpp $(DRIVER) -o $@

cuda.d/nvrtc hip.d/hipcc: compiler.py
	install -D $< $@
