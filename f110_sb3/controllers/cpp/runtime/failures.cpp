// Telling the simulator why the process ends, and where in the user's code it was.
#include <cxxabi.h>
#include <execinfo.h>
#include <unistd.h>

#include "runtime.hpp"
#include "stand_in/ament_index.hpp"
#include "tf2/exceptions.h"

namespace stand_in {
namespace {

constexpr int kFatalSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGXCPU};
constexpr int kMostFrames = 64;

// A request with text arguments. It is built without the heap, which a crash may have damaged.
class LastRequest {
 public:
  void add(const char* text) {
    const uint32_t length = strnlen(text, kLongestText);
    ++bytes_[0];
    bytes_[size_] = 's';
    memcpy(bytes_ + size_ + 1, &length, sizeof length);
    memcpy(bytes_ + size_ + 1 + sizeof length, text, length);
    size_ += 1 + sizeof length + length;
  }
  void send() const { send_packet(bytes_, size_, false); }

 private:
  static constexpr size_t kLongestText = 2000;
  char bytes_[4 * kLongestText] = {};
  uint32_t size_ = 1;
};

// `interrupted` is the frame that a signal stopped, if one did.
[[noreturn]] void end_with(const char* method, const char* what, int interrupted = -1) {
  void* frames[kMostFrames];
  char addresses[kMostFrames * 20] = "";
  const int count = backtrace(frames, kMostFrames);
  for (int frame = 0; frame < count; ++frame) {
    // Any other frame holds the address after its call, which may belong to the next line.
    const uintptr_t address = reinterpret_cast<uintptr_t>(frames[frame]) - (frame != interrupted);
    sprintf(addresses + strlen(addresses), "%" PRIxPTR " ", address);
  }
  fflush(stdout);
  send_requests(false);
  LastRequest request;
  request.add(method);
  request.add(what);
  request.add(addresses);
  request.send();
  _exit(1);
}

void on_signal(int number) {
  char text[16];
  sprintf(text, "%d", number);
  end_with("signalled", text, 3);  // after end_with, this handler and the kernel's return address
}

// With no handler to unwind to, the stack is still that of the throw.
void on_uncaught_exception() {
  const std::type_info* type = abi::__cxa_current_exception_type();
  if (!type) fail("called std::terminate");
  std::string what = "threw ";
  const char* name = abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr);
  what += name ? name : type->name();
  try {
    throw;
  } catch (const std::exception& error) {
    what = what + ": " + error.what();
  } catch (...) {  // it has no text
  }
  fail(what.c_str());
}

template <class Exception>
void throw_if(bool matches, const std::string& text) {
  if (matches) throw Exception(text);
}

}  // namespace

void fail(const char* what) { end_with("failed", what); }

void refuse(const char* what) { end_with("refused", what); }

void report_crashes() {
  static char own_stack[1 << 16];  // for a stack overflow
  const stack_t stack = {own_stack, 0, sizeof own_stack};
  sigaltstack(&stack, nullptr);
  struct sigaction action = {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_ONSTACK | SA_RESETHAND;
  for (int number : kFatalSignals) sigaction(number, &action, nullptr);
  std::set_terminate(on_uncaught_exception);
  void* frame;
  backtrace(&frame, 1);  // its first call allocates
}

void throw_error(const std::string& name, const std::string& text) {
  using namespace rclcpp::exceptions;
  throw_if<InvalidNodeNameError>(name == "InvalidNodeNameException", text);
  throw_if<InvalidNamespaceError>(name == "InvalidNamespaceException", text);
  throw_if<InvalidTopicNameError>(name == "InvalidTopicNameException", text);
  throw_if<InvalidServiceNameError>(name == "InvalidServiceNameException", text);
  throw_if<InvalidParametersException>(name == "InvalidParameterException", text);
  throw_if<InvalidParameterTypeException>(name == "InvalidParameterTypeException", text);
  throw_if<InvalidParameterValueException>(name == "InvalidParameterValueException", text);
  throw_if<ParameterAlreadyDeclaredException>(name == "ParameterAlreadyDeclaredException", text);
  throw_if<ParameterImmutableException>(name == "ParameterImmutableException", text);
  throw_if<ParameterNotDeclaredException>(name == "ParameterNotDeclaredException", text);
  throw_if<ParameterUninitializedException>(name == "ParameterUninitializedException", text);
  throw_if<tf2::ConnectivityException>(name == "ConnectivityException", text);
  throw_if<tf2::ExtrapolationException>(name == "ExtrapolationException", text);
  throw_if<tf2::InvalidArgumentException>(name == "InvalidArgumentException", text);
  throw_if<tf2::LookupException>(name == "LookupException", text);
  throw_if<ament_index_cpp::PackageNotFoundError>(name == "PackageNotFoundError", text);
  throw RCLError(name + ": " + text);
}

}  // namespace stand_in
