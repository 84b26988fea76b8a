// How a node's process talks to the simulator, which holds the graph of topics and parameters.
//
// The process sends requests, each the name of a method of `GraphProxy` (proxy.py) and its
// arguments. It gets answers and events. Only one side runs at a time, so every run repeats
// exactly.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace stand_in {

using Bytes = std::string;
using Id = int64_t;  // names a node, publisher, timer or the like, on both sides

template <class T>
constexpr bool is_vector = false;
template <class T>
constexpr bool is_vector<std::vector<T>> = true;
template <class T>
constexpr bool is_array = false;
template <class T, size_t N>
constexpr bool is_array<std::array<T, N>> = true;
template <class T>
constexpr bool is_number = std::is_arithmetic_v<T> && !std::is_same_v<T, bool>;

// Appends a value. Numbers are as they lie in memory, a string or a vector follows its length, and
// a message is its fields in order. codec.py reads and writes the same form.
template <class T>
void encode(Bytes& out, const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (std::is_same_v<T, std::string> || is_vector<T> || is_array<T>) {
    using Item = typename T::value_type;
    if constexpr (!is_array<T>) encode(out, static_cast<uint32_t>(value.size()));
    if constexpr (is_number<Item>) {
      out.append(reinterpret_cast<const char*>(value.data()), value.size() * sizeof(Item));
    } else {
      for (const Item& item : value) encode(out, item);
    }
  } else {
    T::for_each_field(value, [&](const auto& field) { encode(out, field); });
  }
}

// Reads values back, in the order in which they were encoded.
class Reader {
 public:
  explicit Reader(Bytes bytes) : bytes_(std::move(bytes)) {}

  template <class T>
  T next() {
    T value{};
    read(value);
    return value;
  }

  template <class T>
  void read(T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      std::memcpy(&value, take(sizeof value), sizeof value);
    } else if constexpr (std::is_same_v<T, std::string> || is_vector<T> || is_array<T>) {
      using Item = typename T::value_type;
      const size_t count = is_array<T> ? value.size() : next<uint32_t>();
      if constexpr (is_number<Item> && !is_array<T>) {
        const auto* items = reinterpret_cast<const Item*>(take(count * sizeof(Item)));
        value.assign(items, items + count);
      } else if constexpr (is_number<Item>) {
        std::memcpy(value.data(), take(sizeof value), sizeof value);
      } else {
        if constexpr (!is_array<T>) value.resize(count);
        for (size_t index = 0; index < count; ++index) value[index] = next<Item>();
      }
    } else {
      T::for_each_field(value, [this](auto& field) { read(field); });
    }
  }

 private:
  const char* take(size_t size) {
    position_ += size;
    return bytes_.data() + position_ - size;
  }

  Bytes bytes_;
  size_t position_ = 0;
};

// A message that Python decodes only if it has a use for it.
struct Encoded {
  template <class Message>
  explicit Encoded(const Message& message) {
    encode(bytes, message);
  }

  Bytes bytes;
};

// Appends an argument of a request, after a letter that tells Python its type.
template <class T>
void encode_argument(Bytes& out, const T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    out += '?';
    encode(out, value);
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    out += 'i';
    encode(out, static_cast<int64_t>(value));
  } else if constexpr (std::is_convertible_v<T, std::string>) {
    out += 's';
    encode<std::string>(out, value);
  } else if constexpr (is_vector<T>) {
    out += 'l';
    encode(out, static_cast<uint32_t>(value.size()));
    for (const auto& item : value) encode_argument(out, item);
  } else if constexpr (std::is_same_v<T, Encoded>) {
    out += 'b';
    encode(out, value.bytes);
  } else {
    out += 'm';
    encode<std::string>(out, T::stand_in_type);
    encode(out, value);
  }
}

Id new_id();
void queue_request(const Bytes& request);
Reader await_answer();

// Makes a request that has no answer. It travels with the next request that has one.
template <class... Arguments>
void tell(const char* method, const Arguments&... arguments) {
  Bytes request(1, static_cast<char>(1 + sizeof...(arguments)));
  encode_argument(request, method);
  (encode_argument(request, arguments), ...);
  queue_request(request);
}

// Makes a request and waits for its answer. If rclpy raises an error, this throws rclcpp's.
template <class Answer = void, class... Arguments>
Answer ask(const char* method, const Arguments&... arguments) {
  tell("answer", method, arguments...);
  Reader answer = await_answer();
  if constexpr (!std::is_void_v<Answer>) return answer.next<Answer>();
}

// Ends the run, because the node uses `what`, which the stand-in does not cover.
[[noreturn]] void refuse(const char* what);

}  // namespace stand_in
