<package format="3"><name>geometry</name><depend>tf2</depend></package>
