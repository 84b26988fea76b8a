<package format="3"><name>probe</name></package>
