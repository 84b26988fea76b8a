includes: [tiny.yaml, node.yaml]
