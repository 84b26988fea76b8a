// Services and their clients.
#pragma once

#include <future>
#include <map>

#include "stand_in/events.hpp"

struct rmw_request_id_t {
  int64_t sequence_number = 0;
};

namespace rclcpp {

class Node;

class ServiceBase : public stand_in::Receiver {
 public:
  RCLCPP_SMART_PTR_ALIASES_ONLY(ServiceBase)
  const char* get_service_name() const { return name_.c_str(); }

 private:
  friend Node;
  std::string name_;
};

template <class Type>
class Service : public ServiceBase {
 public:
  RCLCPP_SMART_PTR_ALIASES_ONLY(Service)
  using SharedRequest = std::shared_ptr<typename Type::Request>;
  using SharedResponse = std::shared_ptr<typename Type::Response>;

  // The callback takes the request and the response, perhaps after the request's header.
  template <class Callback>
  explicit Service(Callback callback) {
    callback_ = [callback](SharedRequest request, SharedResponse response) mutable {
      using Header = std::shared_ptr<rmw_request_id_t>;
      if constexpr (std::is_invocable_v<Callback&, Header, SharedRequest&, SharedResponse&>) {
        callback(std::make_shared<rmw_request_id_t>(), request, response);
      } else {
        callback(request, response);
      }
    };
  }

  // The graph waits for the response, so a request does not queue for an executor.
  bool accept(stand_in::Reader& event) override {
    auto request = std::make_shared<typename Type::Request>();
    auto response = std::make_shared<typename Type::Response>();
    event.read(*request);
    callback_(request, response);
    stand_in::tell("respond", *response);
    return false;
  }

 private:
  std::function<void(SharedRequest, SharedResponse)> callback_;
};

class ClientBase : public stand_in::Receiver {
 public:
  RCLCPP_SMART_PTR_ALIASES_ONLY(ClientBase)
  const char* get_service_name() const { return name_.c_str(); }
  bool service_is_ready() const;

  template <class Timeout = std::chrono::seconds>
  bool wait_for_service(Timeout timeout = Timeout(-1)) {
    const auto deadline = stand_in::deadline_after(timeout);
    return stand_in::poll_until(deadline, [this] { return service_is_ready(); });
  }

 private:
  friend Node;
  std::string name_;
};

// The futures are the standard library's. runtime/system.cpp makes waiting on one simulated.
template <class Type>
class Client : public ClientBase {
 public:
  RCLCPP_SMART_PTR_ALIASES_ONLY(Client)
  using Request = typename Type::Request;
  using Response = typename Type::Response;
  using SharedRequest = std::shared_ptr<Request>;
  using SharedResponse = std::shared_ptr<Response>;
  using Future = std::future<SharedResponse>;
  using SharedFuture = std::shared_future<SharedResponse>;
  using CallbackType = std::function<void(SharedFuture)>;

  // It is a future itself, as until Galactic, and has one as a member, as since Humble.
  struct FutureAndRequestId : SharedFuture {
    SharedFuture share() const { return *this; }

    struct : SharedFuture {
      SharedFuture share() const { return *this; }
    } future;
    int64_t request_id;
  };
  using SharedFutureAndRequestId = FutureAndRequestId;

  FutureAndRequestId async_send_request(SharedRequest request, CallbackType callback = nullptr) {
    const int64_t number = stand_in::new_id();
    Pending& pending = pending_[number];
    pending.future = pending.promise.get_future();
    pending.callback = callback;
    stand_in::tell("call_service", id, number, *request);
    return {pending.future, {pending.future}, number};
  }

  bool remove_pending_request(int64_t number) { return pending_.erase(number) > 0; }
  bool remove_pending_request(const FutureAndRequestId& sent) {
    return remove_pending_request(sent.request_id);
  }
  size_t prune_pending_requests() { return std::exchange(pending_, {}).size(); }

  void execute(stand_in::Reader& event) override {
    auto entry = pending_.extract(event.next<int64_t>());
    if (entry.empty()) return;
    Pending& pending = entry.mapped();
    pending.promise.set_value(std::make_shared<Response>(event.next<Response>()));
    if (pending.callback) pending.callback(pending.future);
  }

 private:
  struct Pending {
    std::promise<SharedResponse> promise;
    SharedFuture future;
    CallbackType callback;
  };

  std::map<int64_t, Pending> pending_;
};

}  // namespace rclcpp
