# Install with `.venv/bin/pre-commit install`. The hooks use the same tools as CI.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and import-linter
        entry: make lint
        language: system
        types: [python]
        pass_filenames: false
