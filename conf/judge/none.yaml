# @package _global_
# What judge=null stands for, since Hydra takes no null for a group.
judge: null
