// Loggers and the RCLCPP_INFO family of macros. The lines go to the controller's log.
#pragma once

#include <sstream>

#include "stand_in/events.hpp"

namespace rclcpp {

class Logger {
 public:
  enum class Level { Unset = 0, Debug = 10, Info = 20, Warn = 30, Error = 40, Fatal = 50 };

  explicit Logger(const std::string& name) : name_(name) {}
  const char* get_name() const { return name_.c_str(); }
  Logger get_child(const std::string& suffix) const { return Logger(name_ + "." + suffix); }
  void set_level(Level level);
  Level get_effective_level() const;

 private:
  std::string name_;
};

inline Logger get_logger(const std::string& name) { return Logger(name); }

}  // namespace rclcpp

namespace stand_in {

std::string format(const char* pattern, ...);
inline std::string format(const std::string& text) { return text; }  // Foxy took a string
void log(const rclcpp::Logger& logger, rclcpp::Logger::Level level, const std::string& text);

// What one logging statement remembers, to decide whether to log this time.
class LogFilter {
 public:
  bool is_first() { return calls_++ == 0; }
  bool is_due(Nanoseconds now, double milliseconds) {
    if (now < last_ + milliseconds * 1e6) return false;
    last_ = now;
    return true;
  }

 private:
  int64_t calls_ = 0;
  Nanoseconds last_ = 0;
};

}  // namespace stand_in

// `text` is evaluated only if the line is logged. `condition` may use `stand_in_filter`.
#define STAND_IN_LOG(level, logger, condition, text)                                       \
  do {                                                                                     \
    static ::stand_in::LogFilter stand_in_filter;                                          \
    if ((logger).get_effective_level() <= ::rclcpp::Logger::Level::level && (condition)) { \
      ::stand_in::log(logger, ::rclcpp::Logger::Level::level, text);                       \
    }                                                                                      \
  } while (false)

#define STAND_IN_STREAMED(...)         \
  ({                                   \
    std::stringstream stand_in_stream; \
    stand_in_stream << __VA_ARGS__;    \
    stand_in_stream.str();             \
  })

// RCLCPP_INFO, RCLCPP_WARN_STREAM_THROTTLE and the other 68 combinations of a level, a style and a
// filter. headers.py writes them out, since one macro cannot define another.
#include "stand_in/logging_macros.hpp"
