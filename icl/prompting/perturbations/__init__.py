"""The built-in perturbations: one function each, named as in conf/perturbation/."""
