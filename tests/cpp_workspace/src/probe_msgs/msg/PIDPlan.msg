uint8 FAST=2
string NAME=plan
std_msgs/Header header
float32 gain 0.5
bool[] flags
byte[] raw
string[] words
int16[3] triple [1, 2, 3]
geometry_msgs/Point[] points
