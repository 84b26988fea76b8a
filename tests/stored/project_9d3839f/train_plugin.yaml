includes: [tiny.yaml, plugin.yaml]
