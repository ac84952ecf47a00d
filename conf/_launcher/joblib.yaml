# @package hydra.launcher
# Applied with hydra/launcher=joblib. Each worker holds its own copy of the model.
n_jobs: 2  # cores and GPUs are shared out among the workers
batch_size: 1
