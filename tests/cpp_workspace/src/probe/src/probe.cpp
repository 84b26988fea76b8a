// One program for many tests, since each build is slow. The parameter `mode` picks what it does,
// and it reports through lines that begin with "=".
#include <message_filters/subscriber.h>
#include <message_filters/time_synchronizer.h>
#include <tf2_ros/transform_broadcaster.h>
#include <tf2_ros/transform_listener.h>

#include <fstream>
#include <random>

#include "ackermann_msgs/msg/ackermann_drive_stamped.hpp"
#include "geometry/turns.hpp"
#include "nav_msgs/msg/odometry.hpp"
#include "probe_msgs/msg/pid_plan.hpp"
#include "probe_msgs/srv/double.hpp"
#include "rclcpp/rclcpp.hpp"
#include "sensor_msgs/msg/laser_scan.hpp"

using namespace std::chrono_literals;
using ackermann_msgs::msg::AckermannDriveStamped;
using nav_msgs::msg::Odometry;
using probe_msgs::msg::PIDPlan;
using probe_msgs::srv::Double;
using sensor_msgs::msg::LaserScan;

rclcpp::Node::SharedPtr node;
rclcpp::Publisher<AckermannDriveStamped>::SharedPtr drive;
std::vector<std::shared_ptr<void>> kept;

template <class... Values>
void report(const Values&... values) {
  std::cout << std::setprecision(12) << "\n=";
  ((std::cout << " " << values), ...) << std::endl;
}

void send(double steer, double speed) {
  auto command = std::make_unique<AckermannDriveStamped>();
  command->drive.set__steering_angle(steer).set__speed(speed);
  drive->publish(std::move(command));
}

void on_scan(std::function<void(LaserScan::ConstSharedPtr)> callback, size_t depth = 10) {
  kept.push_back(node->create_subscription<LaserScan>("scan", depth, callback));
}

void remember() {
  static std::mt19937 generator(std::random_device{}());
  on_scan([sum = 0.0](auto scan) mutable {
    sum = 0.9 * sum + std::min(scan->ranges[800], 3.f) - std::min(scan->ranges[280], 3.f);
    send(0.02 * sum, 1 + generator() % 100 / 100.0);
  });
}

void read_clocks() {
  kept.push_back(node->create_wall_timer(100ms, [] {
    const auto steady = std::chrono::steady_clock::now().time_since_epoch();
    report(node->now().seconds(), steady / 1.0s, double(clock()) / CLOCKS_PER_SEC, time(nullptr));
    RCLCPP_WARN_STREAM_THROTTLE(node->get_logger(), *node->get_clock(), 250, "tick " << 1);
  }));
}

void sleep_in_callback() {
  const auto slow = [](auto scan) {
    const double age = (node->now() - scan->header.stamp).seconds();
    std::this_thread::sleep_for(90ms);
    report(age, (node->now() - scan->header.stamp).seconds());
  };
  on_scan(slow, 1);
}

void plan_for_a_time() {
  const auto plan = [](auto scan) {
    const auto end = std::chrono::steady_clock::now() + 90ms;
    while (std::chrono::steady_clock::now() < end) continue;
    const double age = (node->now() - scan->header.stamp).seconds();
    report(age - 0.09, age);
  };
  on_scan(plan, 1);
}

void wait_in_one_group() {
  const auto group = node->create_callback_group(rclcpp::CallbackGroupType::MutuallyExclusive);
  int scans = 0;
  on_scan([&](auto) { ++scans; });
  const auto wait = [&] {
    const int before = scans;
    rclcpp::sleep_for(200ms);
    report(scans - before);
  };
  const auto timer = node->create_wall_timer(50ms, wait, group);
  rclcpp::executors::MultiThreadedExecutor executor;
  executor.add_node(node);
  executor.spin();
}

void loop_in_main() {
  int scans = 0;
  on_scan([&](auto) { ++scans; });
  for (rclcpp::Rate rate(10); rclcpp::ok(); rate.sleep()) {
    rclcpp::spin_some(node);
    report(node->now().seconds(), scans);
  }
}

void use_parameters() {
  const double gain = node->declare_parameter("gain", 1.0);
  const auto empty = node->declare_parameter("empty", std::vector<double>());
  node->declare_parameter<std::vector<int>>("group.list", {1, 2});
  kept.push_back(node->add_on_set_parameters_callback([](const auto& parameters) {
    return rcl_interfaces::msg::SetParametersResult().set__successful(parameters[0].as_double() >
                                                                      0);
  }));
  report(gain, empty.size(), node->get_parameter("group.list").as_integer_array().back());
  for (double value : {-1.0, 7.0}) {
    const bool is_set = node->set_parameter({"gain", value}).successful;
    report(is_set, node->get_parameter("gain").as_double(), node->get_parameter_or("none", 5));
  }
  try {
    node->get_parameter("none");
  } catch (const rclcpp::exceptions::ParameterNotDeclaredException&) {
    report(node->list_parameters({"group"}, 0).names.size(), 0, 0);
  }
}

void echo_plans() {
  const auto out = node->create_publisher<PIDPlan>("~/echo", 1);
  kept.push_back(node->create_subscription<PIDPlan>("plan", 1, [out](PIDPlan::UniquePtr plan) {
    plan->gain += PIDPlan().gain + PIDPlan::FAST;
    plan->words.push_back(PIDPlan::NAME);
    out->publish(*plan);
  }));
}

double call_doubler(double value, bool may_spin) {
  const auto client = node->create_client<Double>("double");
  client->wait_for_service();
  auto request = std::make_shared<Double::Request>();
  auto future = client->async_send_request((request->value = value, request));
  if (may_spin) rclcpp::spin_until_future_complete(node, future);
  return future.get()->value;
}

void call_services() {
  report(call_doubler(4, true));
  rclcpp::SyncParametersClient(node, "doubler").set_parameters({{"factor", 3.0}});
  report(call_doubler(4, true));
}

void use_frames() {
  static tf2_ros::Buffer buffer(node->get_clock());
  static tf2_ros::TransformListener listener(buffer);
  geometry_msgs::msg::TransformStamped mast;
  mast.header.frame_id = "base_link";
  mast.child_frame_id = "mast";
  mast.transform.translation.x = 2;
  tf2_ros::TransformBroadcaster(node).sendTransform(mast);

  static message_filters::Subscriber<LaserScan> scans(node, "scan");
  static message_filters::Subscriber<Odometry> poses(node, "odom");
  static message_filters::TimeSynchronizer<LaserScan, Odometry> both(scans, poses, 5);
  both.registerCallback([](LaserScan::ConstSharedPtr, Odometry::ConstSharedPtr odometry) {
    const auto place =
        buffer.lookupTransform("map", "mast", tf2::TimePointZero).transform.translation;
    const auto& car = odometry->pose.pose.position;
    report(hypot(place.x - car.x, place.y - car.y),
           buffer.canTransform("map", "moon", node->now()));
  });
}

void report_turns() {
  const auto angles = node->declare_parameter<std::vector<double>>("angles");
  for (size_t first = 0; first < angles.size(); first += 3) {
    for (double value : turn(angles[first], angles[first + 1], angles[first + 2])) report(value);
  }
}

void read_speed() {
  double speed = 0;
  std::ifstream("/home/team/speed.txt") >> speed;
  on_scan([speed](auto) { send(0, speed); });
}

void fail(const std::string& mode, const LaserScan& scan) {
  if (mode == "null") *static_cast<volatile int*>(nullptr) = 1;
  if (mode == "throw") send(scan.ranges.at(5000), 1);
  while (mode == "hang") continue;
  if (mode == "nan") send(NAN, 1);
  if (mode == "shutdown") rclcpp::shutdown();
  if (mode == "exit") {
    RCLCPP_FATAL(node->get_logger(), "last %s", "words");
    exit(3);
  }
  if (mode == "deadlock") call_doubler(1, false);
  if (mode == "thread") std::thread([] {}).join();
  if (mode == "urandom") std::ifstream("/dev/urandom").get();
}

int main(int argc, char** argv) {
  rclcpp::init(argc, argv);
  node = rclcpp::Node::make_shared("probe");
  const std::string mode = node->declare_parameter("mode", "remember");
  if (mode == "services") call_services();  // before it has a publisher
  drive = node->create_publisher<AckermannDriveStamped>("drive", 1);
  const std::map<std::string, void (*)()> modes = {
      {"remember", remember},         {"clocks", read_clocks},      {"sleep", sleep_in_callback},
      {"loop", loop_in_main},         {"echo", echo_plans},         {"frames", use_frames},
      {"parameters", use_parameters}, {"turns", report_turns},      {"file", read_speed},
      {"plan", plan_for_a_time},      {"groups", wait_in_one_group}};
  if (modes.count(mode)) modes.at(mode)();
  else on_scan([mode, calls = 0](auto scan) mutable { fail(++calls > 2 ? mode : "", *scan); });
  rclcpp::spin(node);
  drive.reset();
}
