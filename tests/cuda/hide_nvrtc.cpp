// Preloaded, this makes a process find no NVRTC, wherever the system has one.

#include <dlfcn.h>
#include <string.h>

extern "C" void* dlopen(const char* name, int flags) {
    auto next = reinterpret_cast<decltype(&dlopen)>(dlsym(RTLD_NEXT, "dlopen"));
    return next(name && strstr(name, "libnvrtc") ? "libhidden.so" : name, flags);
}
