site_name: toolscript
site_description: Programmatic tool calling for Claude
use_directory_urls: false  # so that site/index.html opens with no server

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - guides/spreadsheet-job.md
      - guides/tools-that-write.md
      - guides/mcp.md
      - guides/service.md
      - guides/judgement-per-row.md
      - guides/container.md
      - guides/pydantic-ai.md
      - guides/monthly-rerun.md
      - guides/batches.md
      - guides/testing.md
      - guides/evals.md
  - Concepts:
      - concepts/tasks.md
      - concepts/modes.md
      - concepts/tools.md
      - concepts/programs.md
      - concepts/writes.md
      - concepts/durable-tasks.md
      - concepts/observing.md
      - concepts/backends.md
      - concepts/security.md
      - concepts/scaling.md
      - benchmarks.md
      - concepts/architecture.md
  - Reference:
      - reference/tasks.md
      - reference/tools.md
      - reference/sandboxes.md
      - reference/errors.md
      - reference/cli.md
      - reading-tables.md
      - writing-tables.md
      - viewing-workbooks.md
      - reference/ready-made-tools.md
      - reference/journal.md
      - reference/tables.md
      - reference/events.md
      - reference/backends.md
      - reference/testing.md
      - reference/evals.md

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.tabs]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - toc:
      permalink: true
      toc_depth: 3
  - pymdownx.superfences:
      relaxed_headers: true  # for fences such as `python program`, which tests/test_docs.py reads

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [runtime, sandbox_image, tools]
          options:
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            preload_modules: [toolscript_guest]
            separate_signature: true
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
