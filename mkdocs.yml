site_name: matcalc
site_description: Matrix calculus on JAX, checked against autodiff
strict: true
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - Derive:
      - Derivatives: derivatives.md
      - Sums, entries and blocks: indices.md
      - Forward passes and the chain rule: chain-rule.md
      - Eigenvalues and matrix functions: matrix-functions.md
      - Complex numbers: complex.md
      - JAX functions: jax.md
  - Check: checking.md
  - Fit:
      - Regression and minimising: regression.md
      - Large data and GPUs: scale.md
      - Geometry and pictures: geometry.md
  - Reference:
      - Notation: notation.md
      - Catalogue of identities: catalogue.md
      - API: api.md
      - Performance: performance.md
      - Architecture: architecture.md

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

hooks: [docs/hooks.py]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {warnings: false}
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
