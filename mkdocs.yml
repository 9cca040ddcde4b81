site_name: pymoo-trees
site_description: Small, accurate formulas from tables
use_directory_urls: false  # so that the built pages also open from a folder
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from the network
extra_css: [style.css]

nav:
  - Home: index.md
  - Installing: installing.md
  - A first fit: first-fit.md
  - Known formulas and their errors: known-formulas.md
  - Noise, errors and limits: noise.md
  - How a formula is chosen: choosing.md
  - Finding a law: laws.md
  - Estimators: estimators.md
  - Functions: functions.md
  - Differential equations: dynamics.md
  - Known differential equations: known-equations.md
  - The command: command.md
  - Models, fronts and exports: models.md
  - Composing with pymoo: pymoo.md
  - Three recipes: recipes.md
  - Studies: studies.md
  - Methods: methods.md
  - Reproducing the papers: reproduction.md
  - Benchmarks: benchmarks.md
  - File formats and limits: formats.md
  - API: api.md
  - Architecture: architecture.md
  - Changes: changelog.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
