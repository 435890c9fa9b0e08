# Merge into your .pre-commit-config.yaml. It uses the xpusdk on PATH, and no network.
repos:
  - repo: local
    hooks:
      - id: xpusdk-lock-check
        name: xpusdk lock --check
        entry: xpusdk lock --check --quiet
        language: system
        files: ^sdk\.lock\.toml$
        pass_filenames: false
