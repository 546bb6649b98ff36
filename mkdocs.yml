site_name: tdkit
site_description: Temporal-difference learning for Python
site_dir: build/site
strict: true
use_directory_urls: false  # so that the site also opens from disk
exclude_docs: /site/
hooks: [docs/site/pages.py]
extra_css: [docs/site.css]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, src]

validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - tables
  - toc: {permalink: true}
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/site/docstrings.py]
            docstring_section_style: list
            docstring_options: {warnings: false}
            # Private names, and those that only tdkit calls
            filters: ["!^_", "!^(always_masked|check_rows|play|refresher|restore|rule|trains_in_batches)$"]
            merge_init_into_class: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: README.md
  - Start:
      - Tutorial: docs/tutorial.md
      - docs/switching.md
      - docs/commands.md
  - Learn a policy:
      - docs/training.md
      - docs/methods.md
      - docs/learners.md
      - docs/environments.md
      - docs/deep.md
      - docs/neural.md
      - docs/logs.md
      - docs/shipping.md
      - docs/saving.md
  - Predict:
      - docs/prediction.md
      - docs/tables.md
  - Research:
      - docs/planning.md
      - docs/returns.md
      - docs/experiments.md
      - docs/gallery.md
      - docs/extending.md
  - Reference:
      - docs/reference/learners.md
      - docs/reference/methods.md
      - docs/reference/features.md
      - docs/reference/problems.md
      - docs/reference/data.md
      - docs/reference/experiments.md
      - docs/reference/extend.md
  - Project:
      - docs/performance.md
      - docs/architecture.md
      - CHANGELOG.md
      - CONTRIBUTING.md
