# Builds a folder with a stand-in driver and a stand-in compiler; scripts/gpu_emulate.sh runs it on a copy.
SHARED = g++ -std=c++17 -O2 -Wall -Wextra -fPIC -shared -pthread
DRIVER = -L. -lcard -Wl,-rpath,'$$ORIGIN/..'

.PHONY: cuda hip
cuda: cuda.d/libcuda.so.1 cuda.d/nvcc
hip: hip.d/libamdhip64.so hip.d/hipcc

libcard.so: card.cpp threads.cpp card.h include/running.h
	$(SHARED) -fcf-protection=none -U_FORTIFY_SOURCE card.cpp threads.cpp -Wl,-soname,$@ -ldl -o $@

# The calls that PyCUDA imports and the stand-in lacks return CUDA_ERROR_NOT_SUPPORTED.
cuda.d/libcuda.so.1: cuda.cpp libcard.so
	mkdir -p $(@D)
	nm -D -u $(PYCUDA)/pycuda/_driver*.so | sed -n 's/.* \(cu[A-Z].*\)/extern "C" __attribute__((weak)) int \1() { return 801; }/p' >rest.cpp
	$(SHARED) -I$(TOOLKIT)/include cuda.cpp rest.cpp $(DRIVER) -Wl,-soname,$(@F) -o $@

hip.d/libamdhip64.so: hip.cpp libcard.so
	mkdir -p $(@D)
	$(SHARED) hip.cpp $(DRIVER) -o $@

cuda.d/nvcc hip.d/hipcc: compiler.py
	install -D $< $@
