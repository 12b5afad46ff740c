# These run the tools of the active environment, so that they are the releases that the tests run with.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        types_or: [python, toml]
        pass_filenames: false
      - id: lint-imports
        name: import rules
        entry: lint-imports
        language: system
        types_or: [python, toml]
        pass_filenames: false
