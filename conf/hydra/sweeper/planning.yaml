_target_: hydra_plugins.icl_sweeper.PlanningSweeper
params: null  # an experiment's grid
