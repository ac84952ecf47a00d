# @package hydra.launcher
# Applied with hydra/launcher=submitit_slurm. Add your partition, and gpus_per_node=1.
timeout_min: 240
cpus_per_task: 4
mem_gb: 32
array_parallelism: 16
max_num_timeout: 10  # a job that runs out of time is queued again, and resumes
