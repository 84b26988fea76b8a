<package format="3"><name>probe_msgs</name></package>
