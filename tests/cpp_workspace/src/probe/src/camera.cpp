#include <camera_driver/camera.hpp>
