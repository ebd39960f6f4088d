site_name: aifgym
theme: readthedocs
use_directory_urls: false # so that the site also opens from a folder
exclude_docs: "*.py"
hooks: [docs/reference_hook.py]
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            filters: ["!^_"]
            docstring_options: { warnings: false }
nav:
  - Home: index.md
  - Start here:
      - An agent in your gym loop: start/gym-loop.md
      - A tournament: start/tournament.md
      - A study: start/study.md
  - Agents and worlds:
      - Agents: agents.md
      - Any world: any-world.md
      - Continuous worlds: efe-continuous.md
      - Discrete active inference: discrete.md
      - The hint task: hint-task.md
      - Bandits: bandits.md
      - Worlds: worlds.md
      - Agents for the point mass: point-mass.md
      - Your own world: your-own-world.md
      - Acting and recording: your-own-loop.md
      - Benchmarking: benchmarking.md
  - Fitting:
      - Your data: your-data.md
      - Your own model: your-own-model.md
      - Fitting and comparison: fitting.md
      - Groups and conditions: groups.md
      - Replay and simulation: simulation.md
  - Looking things up:
      - Glossary: glossary.md
      - Reference: reference.md
      - Files that we write: episode-file.md
      - Performance: performance.md
      - Coming from other code: coming-from.md
      - Contributing: contributing.md
