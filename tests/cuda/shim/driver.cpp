// A libcuda with two GPUs of 1 GiB, whose memory is the host's heap.
//
// Streams are as lazy as CUDA allows: work is done only when something waits for it. So memory
// that is read, reused or freed too early gives a wrong result or a sanitizer's report.

#include <assert.h>
#include <dlfcn.h>
#include <stdlib.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "threads.h"

namespace {

enum Status { OK = 0, OUT_OF_MEMORY = 2, NOT_FOUND = 500, NOT_READY = 600 };
constexpr size_t TOTAL_BYTES = 1 << 30;

struct Stream {
    std::deque<std::function<void()>> queue;
    size_t done = 0, launches = 0;

    size_t end() const { return done + queue.size(); }
    void run_to(size_t position) {
        while (done < position) {
            auto work = std::move(queue.front());
            queue.pop_front(), done++;
            work();
        }
    }
};

struct Event {
    Stream* stream = nullptr;
    size_t position = 0;
    bool asked = false;
};

// Never destroyed, since deleters may still come while the process exits.
struct Driver {
    std::mutex mutex;
    std::vector<Stream*> streams = {new Stream};
    std::map<char*, size_t> allocated, pinned;
    size_t used = 0;
}& driver = *new Driver;
thread_local int contexts;

Stream& find(Stream* stream) { return size_t(stream) == 1 ? *driver.streams[0] : *stream; }

bool is_pinned(const char* bytes) {
    auto after = driver.pinned.upper_bound((char*)bytes);
    return after != driver.pinned.begin() && (--after, bytes < after->first + after->second);
}

}  // namespace

#define CALL(name, parameters, ...)                         \
    extern "C" int name parameters {                        \
        std::lock_guard<std::mutex> turn(driver.mutex);     \
        __VA_ARGS__;                                        \
        return OK;                                          \
    }
#define IN_CONTEXT(name, parameters, ...) CALL(name, parameters, assert(contexts > 0); __VA_ARGS__)
#define QUEUED(name, parameters, ...) \
    IN_CONTEXT(name, parameters, find(stream).queue.push_back([=] { __VA_ARGS__; }))

CALL(cuInit, (unsigned flags), assert(flags == 0))
CALL(cuDriverGetVersion, (int* version), *version = 13000)
CALL(cuDeviceGetCount, (int* count), *count = 2)
CALL(cuDeviceGet, (int* device, int ordinal), assert(ordinal < 2); *device = ordinal)
// Compute capability 9.0, and one multiprocessor so that blocks have to loop.
CALL(cuDeviceGetAttribute, (int* value, int which, int), *value = std::map<int, int>{{75, 9}, {76, 0}, {16, 1}}.at(which))
CALL(cuDevicePrimaryCtxRetain, (void** context, int), *context = &driver)
CALL(cuCtxPushCurrent_v2, (void* context), assert(context == &driver); contexts++)
IN_CONTEXT(cuCtxPopCurrent_v2, (void**), contexts--)
IN_CONTEXT(cuCtxSynchronize, (), for (Stream* stream : driver.streams) stream->run_to(stream->end()))

IN_CONTEXT(cuStreamCreate, (Stream** stream, unsigned flags), assert(flags == 1); driver.streams.push_back(*stream = new Stream))
IN_CONTEXT(cuStreamSynchronize, (Stream* stream), find(stream).run_to(find(stream).end()))
IN_CONTEXT(cuStreamWaitEvent, (Stream* stream, Event* event, unsigned),
    find(stream).queue.push_back([point = *event] { point.stream->run_to(point.position); }))

IN_CONTEXT(cuEventCreate, (Event** event, unsigned), *event = new Event)
IN_CONTEXT(cuEventRecord, (Event* event, Stream* stream), *event = {&find(stream), find(stream).end()})
CALL(cuEventDestroy_v2, (Event* event), delete event)
IN_CONTEXT(cuEventQuery, (Event* event),
    if (event->stream->done < event->position && !event->asked) return event->asked = true, NOT_READY;
    event->stream->run_to(event->position))

IN_CONTEXT(cuMemGetInfo_v2, (size_t* free, size_t* total), *free = TOTAL_BYTES - driver.used, *total = TOTAL_BYTES)
IN_CONTEXT(cuMemPoolCreate, (void** pool, const int* properties), assert(properties[0] == 1 && properties[2] == 1); *pool = &driver)
IN_CONTEXT(cuMemPoolSetAttribute, (void*, int, void*), )
IN_CONTEXT(cuMemHostAlloc, (char** start, size_t bytes, unsigned), driver.pinned[*start = (char*)malloc(bytes)] = bytes)
IN_CONTEXT(cuMemAllocFromPoolAsync, (char** address, size_t bytes, void*, Stream* stream),
    assert(bytes > 0);
    if (bytes > TOTAL_BYTES - driver.used || posix_memalign((void**)address, 256, bytes)) return OUT_OF_MEMORY;
    driver.used += driver.allocated[*address] = bytes;
    find(stream).queue.push_back([bytes, start = *address] { memset(start, 0xA5, bytes); }))
IN_CONTEXT(cuMemFreeAsync, (char* address, Stream* stream),
    driver.used -= driver.allocated.at(address);
    driver.allocated.erase(address);
    find(stream).queue.push_back([=] { free(address); }))

QUEUED(cuLaunchHostFunc, (Stream* stream, void (*work)(void*), void* argument), work(argument))
QUEUED(cuMemsetD8Async, (char* address, unsigned char value, size_t bytes, Stream* stream), memset(address, value, bytes))
QUEUED(cuMemcpyDtoDAsync_v2, (char* to, char* from, size_t bytes, Stream* stream), memcpy(to, from, bytes))
QUEUED(cuMemcpyDtoHAsync_v2, (char* to, char* from, size_t bytes, Stream* stream), memcpy(to, from, bytes))
QUEUED(cuMemcpyHtoDAsync_v2, (char* to, char* from, size_t bytes, Stream* stream), assert(is_pinned(from)); memcpy(to, from, bytes))

// A module is NVRTC's cubin. A kernel that is named in it runs as its twin in this library.
IN_CONTEXT(cuModuleLoadData, (std::string** module, const char* cubin),
    assert(memcmp(cubin, "\177ELF", 4) == 0);
    *module = new std::string(cubin, *(const size_t*)(cubin + 0x28)))
IN_CONTEXT(cuModuleGetFunction, (void** function, std::string* module, const char* name),
    *function = dlsym(dlopen("libcuda.so", RTLD_NOW | RTLD_NOLOAD), name);
    if (!*function || module->find(name) == std::string::npos) return NOT_FOUND)
IN_CONTEXT(cuLaunchKernel, (Thread* (*kernel)(void**), unsigned blocks, unsigned y, unsigned z, unsigned threads,
                            unsigned thread_y, unsigned thread_z, unsigned shared, Stream* stream, void** arguments, void** extra),
    assert(blocks > 0 && blocks < 1u << 31 && threads == 256 && y * z * thread_y * thread_z == 1 && !shared && !extra);
    std::shared_ptr<Thread> thread(kernel(arguments));
    find(stream).launches++;
    find(stream).queue.push_back([=] { run_grid([](const void* work) { (*(const Thread*)work)(); }, thread.get(), blocks); }))

// No call of the driver's: it lets a test see where kernels have gone.
extern "C" size_t launches_on(Stream* stream) { return stream->launches; }
