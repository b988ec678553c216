# The hooks use the project's own environment: run `make lint` once, then `pre-commit install`.
repos:
  - repo: local
    hooks:
      - {id: ruff, name: ruff, entry: .venv/bin/ruff check, language: system, types: [python]}
      - {id: format, name: format, entry: .venv/bin/ruff format, language: system, types: [python]}
      - {id: mypy, name: mypy, entry: .venv/bin/mypy, language: system, types: [python], pass_filenames: false}
      - {id: layers, name: layers, entry: .venv/bin/lint-imports, language: system, types: [python], pass_filenames: false}
