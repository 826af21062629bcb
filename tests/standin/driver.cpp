// A stand-in for libcuda.so, for tests only. It runs the kernels' source on the CPU under the real host code. It runs
// no PTX, and says nothing about speed. These environment variables set the part that it plays:
//
//   STANDIN_DEVICES, STANDIN_MEMORY, STANDIN_SHARED   the GPUs, and their bytes of memory and of shared memory
//   STANDIN_VERSION, STANDIN_MAJOR                    the driver's version, and the GPUs' compute capability
//   STANDIN_REVERSE=1                                 run threads and blocks backwards, to expose a missing barrier
//   STANDIN_REJECT_PTX=1, STANDIN_FAILING_LAUNCH=N    refuse the module, or fail from the N-th launch on
#undef _FORTIFY_SOURCE  // It forbids jumps between stacks.
#include <setjmp.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <mutex>

#include "cuda.hpp"
#include "../../kernels/kernels.cu"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#else
#define __sanitizer_start_switch_fiber(...)
#define __sanitizer_finish_switch_fiber(...)
#endif

namespace {

enum Result { SUCCESS = 0, INVALID = 1, NO_MEMORY = 2, NO_DEVICE = 100, NO_CONTEXT = 201, BAD_PTX = 218, NOT_FOUND = 500, FAILED = 719 };

long long setting(const char* name, long long otherwise) {
    const char* text = std::getenv(name);
    return text ? std::atoll(text) : otherwise;
}

constexpr size_t STACK = 256 * 1024;
constexpr int EXITED = -1;

struct Fiber {
    jmp_buf place;
    const void* stack = nullptr;
    size_t stack_size = 0;
    int waits_at = EXITED;
};

std::mutex one_call_at_a_time;
Fiber scheduler, *current;
std::deque<Fiber> fibers;
const Kernel* kernel;
void *argument, *shared;
bool votes, last_votes;
long long launches;

struct Context {
    size_t used = 0;
    std::map<char*, size_t> allocations;
} contexts[16];
thread_local Context* context;

void jump(Fiber& from, Fiber& to) {
    [[maybe_unused]] void* fake_stack;
    __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_size);
    if (!_setjmp(from.place)) _longjmp(to.place, 1);
    __sanitizer_finish_switch_fiber(fake_stack, &from == &scheduler ? nullptr : &scheduler.stack, &from == &scheduler ? nullptr : &scheduler.stack_size);
}

void fiber_main() {
    __sanitizer_finish_switch_fiber(nullptr, &scheduler.stack, &scheduler.stack_size);
    for (;; kernel->run(argument)) {
        current->waits_at = EXITED;
        jump(*current, scheduler);
    }
}

// A context gives the fiber its stack. From then on it is entered by a jump, which needs no system call.
void add_fiber() {
    current = &fibers.emplace_back();
    static ucontext_t start;
    getcontext(&start);
    current->stack = start.uc_stack.ss_sp = std::malloc(STACK);
    current->stack_size = start.uc_stack.ss_size = STACK;
    makecontext(&start, fiber_main, 0);
    [[maybe_unused]] void* fake_stack;
    __sanitizer_start_switch_fiber(&fake_stack, current->stack, STACK);
    if (!_setjmp(scheduler.place)) setcontext(&start);
    __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}

// Returns false if the threads do not all meet at the same barriers.
bool run_block(unsigned threads, bool reverse) {
    do {
        last_votes = votes;
        votes = false;
        for (unsigned turn = 0; turn < threads; turn++) {
            unsigned thread = reverse ? threads - 1 - turn : turn;
            threadIdx = {thread % blockDim.x, thread / blockDim.x, 0};
            jump(scheduler, *(current = &fibers[thread]));
        }
        for (unsigned thread = 1; thread < threads; thread++)
            if (fibers[thread].waits_at != fibers[0].waits_at) return false;
    } while (fibers[0].waits_at != EXITED);
    return true;
}

// Whether the bytes lie within one allocation of the current device.
bool on_device(char* first, size_t bytes) {
    if (!context) return false;
    auto after = context->allocations.upper_bound(first);
    return after-- != context->allocations.begin() && first + bytes <= after->first + after->second;
}

// Fresh memory holds NaNs and huge indices, so that reading it shows.
char* dirty(size_t bytes) { return (char*)std::memset(std::malloc(bytes), 0xFF, bytes); }

size_t memory() { return setting("STANDIN_MEMORY", 1 << 30); }
int shared_memory() { return setting("STANDIN_SHARED", 227 * 1024); }

}  // namespace

bool barrier(int line, bool vote) {
    votes |= vote;
    current->waits_at = line;
    jump(*current, scheduler);
    return last_votes;
}

void* dynamic_shared() { return shared; }

#define CALL(name, parameters, ...)                             \
    extern "C" __attribute__((visibility("default"))) Result name parameters { \
        std::lock_guard<std::mutex> lock(one_call_at_a_time);   \
        __VA_ARGS__;                                            \
        return SUCCESS;                                         \
    }

CALL(cuInit, (unsigned), if (setting("STANDIN_DEVICES", 1) == 0) return NO_DEVICE)
CALL(cuDriverGetVersion, (int* version), *version = setting("STANDIN_VERSION", 12000))
CALL(cuGetErrorString, (int, const char** text), *text = "the stand-in driver refused")
CALL(cuDeviceGetCount, (int* count), *count = setting("STANDIN_DEVICES", 1))
CALL(cuDeviceGet, (int* device, int number), *device = number)
CALL(cuDeviceGetName, (char* name, int room, int), std::snprintf(name, room, "stand-in for tests, not a GPU"))
CALL(cuDeviceTotalMem_v2, (size_t* bytes, int), *bytes = memory())
// 75 and 76 are the compute capability, and 97 the shared memory that a block can ask for.
CALL(cuDeviceGetAttribute, (int* value, int which, int),
     *value = which == 75 ? setting("STANDIN_MAJOR", 9) : which == 97 ? shared_memory() : 0)
CALL(cuDevicePrimaryCtxRetain, (Context** retained, int device), *retained = &contexts[device])
CALL(cuDevicePrimaryCtxRelease_v2, (int), )
CALL(cuCtxGetCurrent, (Context** found), *found = context)
CALL(cuCtxSetCurrent, (Context* wanted), context = wanted)
CALL(cuStreamSynchronize, (void*), )

CALL(cuMemGetInfo_v2, (size_t* free, size_t* total), *total = memory(), *free = memory() - context->used)
CALL(cuMemAlloc_v2, (char** pointer, size_t bytes), {
    if (!context) return NO_CONTEXT;
    if (bytes == 0) return INVALID;
    if (context->used + bytes > memory()) return NO_MEMORY;
    context->used += context->allocations[*pointer = dirty(bytes)] = bytes;
})
CALL(cuMemFree_v2, (char* pointer), {
    for (Context& owner : contexts)
        if (auto allocation = owner.allocations.extract(pointer)) owner.used -= allocation.mapped();
    std::free(pointer);
})
CALL(cuMemsetD8Async, (char* to, unsigned char byte, size_t bytes, void*),
     if (!on_device(to, bytes)) return INVALID; std::memset(to, byte, bytes))
CALL(cuMemcpyHtoDAsync_v2, (char* to, const void* from, size_t bytes, void*),
     if (!on_device(to, bytes)) return INVALID; std::memcpy(to, from, bytes))
CALL(cuMemcpyDtoHAsync_v2, (void* to, char* from, size_t bytes, void*),
     if (!on_device(from, bytes)) return INVALID; std::memcpy(to, from, bytes))

CALL(cuModuleLoadData, (std::string** module, const char* ptx),
     if (setting("STANDIN_REJECT_PTX", 0)) return BAD_PTX; *module = new std::string(ptx))
CALL(cuModuleUnload, (std::string* module), delete module)
// A kernel has to be in the shipped PTX as well as in the source.
CALL(cuModuleGetFunction, (Kernel** function, std::string* module, const char* name), {
    if (!kernels().count(name) || module->find(".entry " + std::string(name) + "(") == std::string::npos) return NOT_FOUND;
    *function = &kernels()[name];
})
CALL(cuFuncSetAttribute, (Kernel* function, int which, int bytes),
     if (which != 8 || bytes > shared_memory()) return INVALID; function->shared_limit = bytes)

CALL(cuLaunchKernel, (Kernel* function, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned x, unsigned y,
                      unsigned z, unsigned shared_bytes, void*, void** arguments, void**), {
    if (!context) return NO_CONTEXT;
    if (blocks == 0 || grid_y * grid_z * z != 1 || x * y > function->most_threads || shared_bytes > function->shared_limit)
        return INVALID;
    if (++launches >= setting("STANDIN_FAILING_LAUNCH", 1ll << 60)) return FAILED;
    while (fibers.size() < x * y) add_fiber();
    kernel = function, argument = arguments[0], gridDim = {blocks, 1, 1}, blockDim = {x, y, 1};
    bool reverse = setting("STANDIN_REVERSE", 0);
    for (unsigned turn = 0; turn < blocks; turn++) {
        blockIdx = {reverse ? blocks - 1 - turn : turn, 0, 0};
        shared = dirty(shared_bytes);
        if (!run_block(x * y, reverse)) {
            std::fprintf(stderr, "stand-in driver: the threads of a block did not meet at a barrier\n");
            std::abort();
        }
        std::free(shared);
    }
})
