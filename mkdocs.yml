site_name: evalspark
site_dir: build/site
use_directory_urls: false  # so that the site also opens from the disk
strict: true
not_in_nav: /repository/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3

extra_css: [site.css]
hooks: [scripts/docs_hooks.py]

markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [scripts/docs_hooks.py]
            docstring_options: { warn_missing_types: false }
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
      - migrating.md
      - engines.md
      - uncertainty.md
      - glossary.md
  - Evaluate:
      - binary.md
      - decisions.md
      - acting.md
      - regression.md
      - insurance.md
      - multiclass.md
      - multilabel.md
      - uplift.md
      - ranking.md
      - forecast.md
      - custom.md
      - linear.md
      - validation.md
  - Monitor:
      - monitoring.md
      - drift.md
      - weak-spots.md
      - gates.md
  - Share:
      - plots.md
      - sharing.md
  - Run:
      - jobs.md
      - sources.md
      - storage.md
      - pipelines.md
      - platforms.md
  - Reference:
      - api.md
      - metrics.md
      - grid.md
      - performance.md
      - development.md
