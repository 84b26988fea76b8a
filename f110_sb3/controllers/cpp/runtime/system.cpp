// The functions of the C and C++ libraries through which a run could fail to repeat.
//
// A definition in the program takes the place of the library's, for other libraries' calls too. So
// std::chrono, std::this_thread and std::ifstream all arrive here.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include <cstdarg>
#include <random>

#include "runtime.hpp"

// The library's own function of this name.
#define REAL(function) reinterpret_cast<decltype(&function)>(dlsym(RTLD_NEXT, #function))

namespace {

using stand_in::kSecond;
using stand_in::Nanoseconds;

Nanoseconds nanoseconds_of(const timespec& time) {
  return time.tv_sec < stand_in::kNever / kSecond ? time.tv_sec * kSecond + time.tv_nsec
                                                  : stand_in::kNever;
}

// Seeded from the episode, on first use.
uint32_t random_bits() {
  static std::mt19937 generator(stand_in::ask<int64_t>("entropy"));
  return generator();
}

// The simulator may redirect a path, and notes which files the results depend on. `use` is "read",
// "write" or "find".
std::string path_for(const char* path, const char* use) {
  if (!path || !*path) return "";
  if (!strcmp(path, "/dev/urandom") || !strcmp(path, "/dev/random")) stand_in::refuse(path);
  return stand_in::ask<std::string>("locate_file", path, use);
}

// Waits on a std::future, whose state is the word at `address`.
bool wait_for_change(const unsigned* address, unsigned value, bool has_deadline,
                     std::chrono::nanoseconds deadline) {
  if (!has_deadline && stand_in::is_blocking_everything()) {
    stand_in::fail("is deadlocked: it waits for a future in a callback, and no other can run");
  }
  const Nanoseconds end = has_deadline ? deadline.count() : stand_in::kNever;
  return stand_in::wait_until(end, [&] { return *address != value; });
}

}  // namespace

extern "C" {

// Clocks and sleeps.

int clock_gettime(clockid_t, timespec* time) noexcept {
  const Nanoseconds now = stand_in::now();
  *time = {now / kSecond, now % kSecond};
  return 0;
}

int gettimeofday(timeval* time, void*) noexcept {
  const Nanoseconds now = stand_in::now();
  *time = {now / kSecond, now % kSecond / 1000};
  return 0;
}

time_t time(time_t* seconds) noexcept {
  const time_t now = stand_in::now() / kSecond;
  return seconds ? *seconds = now : now;
}

clock_t clock() noexcept { return stand_in::now() / (kSecond / CLOCKS_PER_SEC); }

int clock_nanosleep(clockid_t, int flags, const timespec* time, timespec*) {
  stand_in::sleep_for(nanoseconds_of(*time) - (flags & TIMER_ABSTIME ? stand_in::now() : 0));
  return 0;
}

int nanosleep(const timespec* span, timespec*) { return clock_nanosleep(0, 0, span, nullptr); }

int usleep(useconds_t microseconds) {
  stand_in::sleep_for(microseconds * Nanoseconds(1000));
  return 0;
}

unsigned sleep(unsigned seconds) {
  stand_in::sleep_for(seconds * kSecond);
  return 0;
}

// Entropy.

ssize_t getrandom(void* buffer, size_t size, unsigned) {
  std::generate_n(static_cast<uint8_t*>(buffer), size, random_bits);
  return size;
}

int getentropy(void* buffer, size_t size) {
  getrandom(buffer, size, 0);
  return 0;
}

pid_t getpid() noexcept { return 1000 + random_bits() % 30000; }  // a common part of a seed

// Files.

FILE* fopen(const char* path, const char* mode) {
  return REAL(fopen)(path_for(path, mode[0] == 'r' ? "read" : "write").c_str(), mode);
}

FILE* fopen64(const char* path, const char* mode) { return fopen(path, mode); }

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t permissions = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  const char* use = (flags & O_ACCMODE) == O_RDONLY ? "read" : "write";
  return REAL(open)(path_for(path, use).c_str(), flags, permissions);
}

int access(const char* path, int mode) noexcept {
  return faccessat(AT_FDCWD, path_for(path, "find").c_str(), mode, 0);
}

#if __GLIBC_PREREQ(2, 33)  // before, stat was not a function of the shared library
int stat(const char* path, struct stat* status) noexcept {
  return fstatat(AT_FDCWD, path_for(path, "find").c_str(), status, 0);
}
#endif

// What cannot be made to repeat.

int pthread_create(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*) noexcept {
  stand_in::refuse("a thread (std::thread, std::async or pthread_create)");
}

int pthread_cond_timedwait(pthread_cond_t*, pthread_mutex_t*, const timespec*) {
  stand_in::refuse("a wait on a condition variable");
}

int pthread_cond_clockwait(pthread_cond_t*, pthread_mutex_t*, clockid_t, const timespec*) {
  stand_in::refuse("a wait on a condition variable");
}

// With one thread, nobody could ever release a mutex that is already locked.
int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  const int result = pthread_mutex_trylock(mutex);
  if (result != EBUSY) return result;
  if (stand_in::is_blocking_everything()) stand_in::fail("is deadlocked: it locks a mutex twice");
  stand_in::refuse("a wait for a mutex");
}

int socket(int, int, int) noexcept { stand_in::refuse("a socket"); }
pid_t fork() noexcept { stand_in::refuse("another process (fork)"); }
int system(const char*) { stand_in::refuse("another process (system)"); }
FILE* popen(const char*, const char*) { stand_in::refuse("another process (popen)"); }

}  // extern "C"

// libstdc++ asks the processor for entropy, and the kernel to wait, with no C function between.

std::random_device::result_type std::random_device::_M_getval() { return random_bits(); }

bool std::__atomic_futex_unsigned_base::_M_futex_wait_until(unsigned* address, unsigned value,
                                                            bool has_deadline,
                                                            chrono::seconds seconds,
                                                            chrono::nanoseconds rest) {
  return wait_for_change(address, value, has_deadline, seconds + rest);
}

#if _GLIBCXX_RELEASE >= 11
bool std::__atomic_futex_unsigned_base::_M_futex_wait_until_steady(unsigned* address,
                                                                   unsigned value,
                                                                   bool has_deadline,
                                                                   chrono::seconds seconds,
                                                                   chrono::nanoseconds rest) {
  return wait_for_change(address, value, has_deadline, seconds + rest);
}
#endif

// A member that the user forgot to initialize is 0, and not whatever was in that memory before.

void* operator new(size_t size) {
  if (void* memory = calloc(1, std::max<size_t>(size, 1))) return memory;
  throw std::bad_alloc();
}
