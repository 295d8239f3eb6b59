"""From overrides and YAML files to a study's cells.

Hydra composes the files (`library`) and parses the overrides (`overrides`). A structured config
types every value (`schema`), and OmegaConf resolves the interpolations. This package adds the
axes (`layers`), the rules (`sweep`) and the counts, and expands them into cells.
"""
